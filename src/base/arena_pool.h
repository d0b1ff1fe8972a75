#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "base/buffer_pool.h"
#include "base/checked.h"

namespace pqfeed {

/// Cuts buffers that are smaller than a huge page from arenas of huge pages. A direct read gives
/// the disk a segment for each small page, which makes some three times as slow. Thread-safe. It
/// outlives its buffers.
///
/// An arena goes back to the pool with the last buffer in it, so this suits buffers that are
/// freed in about the order in which they were taken.
class ArenaPool {
 public:
  static constexpr size_t kArenaBytes = 2 * kHugePage;

  struct Part {
    std::span<std::byte> bytes;
    size_t capacity = 0;
    std::shared_ptr<void> owner;
  };

  explicit ArenaPool(BufferPool& pool) : pool_(pool) {}

  /// A limit for a reader with this much to spare. One small buffer can hold a whole arena.
  static uint64_t ShareOf(uint64_t spare) { return RoundDown(spare / 8, kArenaBytes); }
  /// Arenas take at most this, which is nothing at first. Further buffers come from the pool.
  void SetLimit(uint64_t bytes) { most_arenas_ = bytes / kArenaBytes; }
  /// Aligned for O_DIRECT if the size is. Throws kMemory.
  Part Take(size_t size);

 private:
  struct Arena;

  Part TakeAlone(size_t size);

  BufferPool& pool_;
  std::atomic<uint64_t> most_arenas_ = 0;
  std::atomic<uint64_t> arenas_ = 0;
  std::mutex mutex_;
  /// The arena that is being filled, and its unused end.
  std::weak_ptr<Arena> open_;
  std::span<std::byte> unused_;
};

}  // namespace pqfeed
