#pragma once

#include <cstddef>
#include <cstdint>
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
  /// Copies the range into a batch. Needs CanCopyGuarded. False if a page could not be read.
  bool CopyTo(std::byte* out) const;

 private:
  /// Whole huge pages, so that the kernel can map each of the cache's with a single entry.
  std::span<std::byte> pages_;
  size_t lead_ = 0;
  size_t size_ = 0;
};

/// To hide what others read, Linux calls every page resident unless the caller owns the file or
/// could write to it.
bool ShowsResidence(int fd, uint64_t file_bytes);

/// Whether the file is on a local file system, where mapping a cached page costs little. Network
/// file systems take locks or ask their server.
bool MapsCheaply(int fd);

}  // namespace pqfeed
