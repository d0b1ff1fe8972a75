#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>

#include "io/local/private_files.h"

namespace pqfeed {

/// The files of a disk cache, which all of a user's processes keep within one size. Thread-safe.
///
/// Only files that nobody has used since this was made are deleted for room. An epoch that is
/// larger than the cache then finds as much as the cache holds, where evicting the least recently
/// used would drop each byte just before it is wanted.
class CacheFolder {
 public:
  /// Uses a folder of its own inside `parent`. Throws if that cannot be made, unless for room.
  CacheFolder(const std::string& parent, uint64_t max_bytes);

  /// The path of the file with this HashedName, which now counts as in use.
  std::string Use(const std::string& name);
  /// Whether the size and the disk have room for so many bytes, if all else gives way.
  bool CouldHold(uint64_t bytes) const;

  /// False for a while after the cache was full or could not be written.
  bool TakesMore() const;
  void Pause();
  /// A lock that is given up on where its holder seems to have been stopped.
  LockedFile Lock(const std::string& path);
  /// Lengthens a file of `size` to `wanted`, or as far towards it as there is room, and returns its
  /// new size.
  uint64_t Grow(int fd, uint64_t size, uint64_t wanted);

 private:
  /// Deletes the oldest files until at most `target` bytes are left, and returns what is left.
  uint64_t Evict(uint64_t target, bool even_in_use);

  const std::string folder_;
  /// The files' total size. After a kill it may be too large, but never too small.
  const std::string ledger_;
  const uint64_t max_bytes_;
  const int64_t opened_ns_;
  std::atomic<uint64_t> paused_until_ns_ = 0;
  std::mutex mutex_;
  std::set<std::string> in_use_;
};

}  // namespace pqfeed
