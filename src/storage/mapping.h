#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

namespace pqfeed {

/// Owns a read-only mapping of part of a file. The range may begin anywhere, and need not be inside
/// the file.
class Mapping {
 public:
  Mapping(int fd, uint64_t offset, size_t size);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  /// How much of the range is in the page cache; see ShowsResidence. Empty if the system refused.
  std::optional<uint64_t> ResidentBytes() const;
  /// These two need CanGuard, and return false if a page could not be read.
  /// Copies part of the range into a batch. Offsets are the file's, and must ascend.
  bool CopyOut(uint64_t offset, std::span<std::byte> out);
  /// Shows `use` the whole range; see RunGuarded.
  bool Use(const std::function<void(std::span<const std::byte>)>& use) const;

 private:
  /// Whole huge pages, so that the kernel can map each of the cache's with a single entry.
  std::span<std::byte> pages_;
  /// Where they begin in the file, and where the range begins in them.
  uint64_t base_;
  size_t lead_;
  size_t size_;
  /// Pages below this have been copied and let go.
  size_t released_ = 0;
};

/// To hide what others read, Linux calls every page resident unless the caller owns the file or
/// could write to it.
bool ShowsResidence(int fd, uint64_t file_bytes);

/// Whether the file is on a local file system, where mapping a cached page costs little. Network
/// file systems take locks or ask their server.
bool MapsCheaply(int fd);

}  // namespace pqfeed
