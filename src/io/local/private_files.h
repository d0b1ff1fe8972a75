#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/local/posix.h"

namespace pqfeed {

// What the caches that the processes of a host share are made of. A cache is never needed, so a
// failure here is an answer and not an exception.

/// A name for `key`'s file, which tells nothing of it: 32 hexadecimal digits.
std::string HashedName(std::string_view key);

/// Makes the folder and its parents. Returns 0 if it is now a real folder of this user's that
/// nobody else can enter, and otherwise a code for errno.
int MakePrivateFolder(const std::string& folder);

/// To compare with files' times.
int64_t WallNanoseconds();

struct PrivateFile {
  std::string path;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
};

/// The regular files that are named by HashedName and then `suffix`, oldest first.
std::vector<PrivateFile> ListPrivateFiles(const std::string& folder, std::string_view suffix);

/// Opens only a regular file of this user's, and not through a link.
Descriptor OpenPrivateFile(const std::string& path, int flags);
/// Whether the open file still has this name.
bool IsAt(int fd, const std::string& path);
bool ReadWhole(int fd, uint64_t offset, std::span<std::byte> out);
bool WriteWhole(int fd, uint64_t offset, std::span<const std::byte> bytes);

/// An open file that no other thread or process has locked. The lock ends with its process, and
/// is not handed to a forked child.
class LockedFile {
 public:
  /// Creates the file if need be. While another holds it, this asks `keep_waiting` and honours
  /// CancelScope. The holder may rename or delete the file, and the next one then makes a new one.
  LockedFile(const std::string& path, const std::function<bool()>& keep_waiting);
  ~LockedFile();
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;

  explicit operator bool() const { return fd_ >= 0; }
  int fd() const { return fd_; }

 private:
  void Close();

  int fd_ = -1;
};

}  // namespace pqfeed
