#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pqfeed {

/// A local file that replaces `path`, whole, at Commit; dropped before that, it leaves nothing.
/// Where `path` is a pipe or a device, it is written directly. For one thread. Throws kIo.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void Append(std::string_view bytes);
  void Commit();

 private:
  [[noreturn]] void FailToWrite() const;

  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
};

/// Throws kNotFound or kIo, and kUsage for a file of more than `max_bytes`.
std::string ReadSmallFile(const std::string& path, uint64_t max_bytes);

/// Makes the folder and its parents, and checks that it can be written to. Throws kIo.
void MakeOutputFolder(const std::string& path);
/// Makes a folder like pqfeed-results/run-20260102-030405 that did not exist before.
std::string NewResultsFolder(std::string_view command);

}  // namespace pqfeed
