#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "base/buffer.h"
#include "base/memory_budget.h"

namespace pqfeed {

/// Hands out buffers and takes them back, since fresh memory costs more in page faults than
/// filling it does. Thread-safe. Idle buffers stay charged to the budget. It outlives its leases.
class BufferPool {
  struct Block {
    Reservation charge;
    Buffer buffer;
  };

 public:
  class Lease {
   public:
    Lease() = default;
    ~Lease();
    Lease(Lease&& other) noexcept { *this = std::move(other); }
    Lease& operator=(Lease&& other) noexcept;

    std::span<std::byte> span() const { return block_.buffer.span().first(size_); }
    size_t capacity() const { return block_.buffer.size(); }

   private:
    friend class BufferPool;

    BufferPool* pool_ = nullptr;
    Block block_;
    size_t size_ = 0;
  };

  explicit BufferPool(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}

  /// Throws kMemory.
  Lease Take(size_t size);
  /// What Take(size) charges.
  static size_t ChargeFor(size_t size);

  void SetIdleLimit(uint64_t bytes);
  /// Frees the buffer that has been idle longest; false if there is none.
  bool FreeOne();
  /// How often it has had the process's heap give free memory back to the system.
  uint64_t heap_trims() const { return heap_trims_; }

 private:
  void Return(Block block);
  /// Needs mutex_.
  void FreeOldest();
  void TrimHeapIfDue(std::unique_lock<std::mutex> lock);

  const std::shared_ptr<MemoryBudget> budget_;
  std::mutex mutex_;
  std::deque<Block> idle_;
  uint64_t idle_bytes_ = 0;
  uint64_t idle_limit_ = 0;
  uint64_t freed_to_heap_ = 0;
  std::atomic<uint64_t> heap_trims_ = 0;
};

}  // namespace pqfeed
