#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "base/units.h"

namespace pqfeed {

constexpr uint64_t kHugePage = 2 * kMiB;
constexpr size_t kDiskBlock = 4 * kKiB;

/// Uninitialised memory of a fixed size, aligned to 64 bytes, and to 4 KiB for direct I/O if its
/// size is a multiple of that. From 64 KiB up it is mapped apart from the heap, so it is
/// page-aligned and really freed; from 2 MiB up it asks for huge pages.
class Buffer {
 public:
  Buffer() = default;
  /// Throws kMemory.
  explicit Buffer(size_t size);
  ~Buffer();
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(heap_block_, other.heap_block_);
    std::swap(size_, other.size_);
    return *this;
  }

  /// The memory that a buffer of this size takes, with the room for aligning it.
  static size_t Footprint(size_t size);

  /// Keeps the first `used` bytes, and moves large buffers without copying them. Throws kMemory.
  void Grow(size_t size, size_t used);

  std::byte* data() const { return data_; }

  size_t size() const { return size_; }
  std::span<std::byte> span() const { return {data_, size_}; }

 private:
  std::byte* data_ = nullptr;
  void* heap_block_ = nullptr;
  size_t size_ = 0;
};

}  // namespace pqfeed
