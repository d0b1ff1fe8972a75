#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/memory_budget.h"
#include "base/shared_bytes.h"

namespace pqfeed {

/// Hands out buffers and takes them back, since fresh memory costs more in page faults than
/// filling it does. Thread-safe. It outlives its buffers, and idle ones stay charged to the budget.
///
/// Small buffers are cut from slabs that hold one size each. On the heap they would leave holes,
/// which no budget sees. So are larger ones of which many are held, to have them in huge pages.
class BufferPool {
 public:
  explicit BufferPool(std::shared_ptr<MemoryBudget> budget);
  ~BufferPool();

  /// Aligned for O_DIRECT if the size is. Throws kMemory.
  SharedMemory Take(size_t size) { return Take(size, false); }
  /// For a read. It lies in huge pages if the budget is ample and `huge` is set, since a direct
  /// read gives the disk a segment for each small page, which makes some three times as slow.
  SharedMemory Take(size_t size, bool huge);
  /// About what Take(size) charges.
  static size_t ChargeFor(size_t size);

  void SetIdleLimit(uint64_t bytes);
  /// Frees the slab that has been idle longest; false if there is none.
  bool FreeOne();

 private:
  struct Slab;
  struct Lease;
  using Slabs = std::list<Slab*>;

  struct Block {
    Slab* slab = nullptr;
    std::byte* bytes = nullptr;
  };
  /// The small blocks that a thread has freed last, oldest first. It takes them again without the
  /// shared lock, and finds them in its own core's cache.
  struct alignas(64) Recent {
    std::mutex mutex;
    std::vector<Block> blocks;
  };

  Recent& RecentOfThread();
  bool ReuseRecent(uint64_t kind, Lease& lease);
  void Free(Block block);
  void ReturnRecent();
  /// These two need mutex_.
  bool Reuse(uint64_t kind, Lease& lease);
  std::unique_ptr<Slab> RemoveOldest();
  void Return(Block block);

  const std::shared_ptr<MemoryBudget> budget_;
  std::array<Recent, 32> recent_;
  std::mutex mutex_;
  /// By the size of their blocks, those with a free one. The latest to get one comes first.
  std::map<uint64_t, Slabs> open_;
  /// By the size of their blocks, the bytes of all slabs.
  std::map<uint64_t, uint64_t> held_;
  /// Those with no block in use, oldest first.
  Slabs idle_;
  uint64_t idle_bytes_ = 0;
  uint64_t idle_limit_ = 0;
};

}  // namespace pqfeed
