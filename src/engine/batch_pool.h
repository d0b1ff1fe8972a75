#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/memory_budget.h"
#include "batch/batch_builder.h"

namespace pqfeed {

/// Recycles batches, because fresh memory costs more in page faults than reading into it does.
/// Thread-safe, and never waits: with none idle it makes another. Lent batches may outlive it.
class BatchPool : public std::enable_shared_from_this<BatchPool> {
 public:
  struct Entry {
    explicit Entry(BatchPool& home);

    BatchBuilder batch;
    /// The batch is charged except while it is lent.
    Reservation charge;
    std::weak_ptr<BatchPool> pool;
    /// Holds the reference count while the batch is lent, so that lending allocates nothing.
    alignas(std::max_align_t) std::byte control_block[64];
  };

  /// Without a budget, nothing is charged.
  BatchPool(std::shared_ptr<const BatchFormat> format, size_t rows,
            std::shared_ptr<MemoryBudget> budget);

  size_t rows() const { return rows_; }
  /// It keeps at most so many batches, counting those taken and not yet lent.
  /// The idle ones beyond the first must fit `bytes`.
  void SetCapacity(size_t capacity, uint64_t bytes = UINT64_MAX);
  /// For a consumer that holds many and drops them together: only `bytes` limit those that it
  /// keeps.
  void KeepAllThatReturn() { keeps_all_ = true; }
  /// Idle batches of more than `most_bytes` are freed rather than used.
  std::unique_ptr<Entry> Take(uint64_t most_bytes = UINT64_MAX);
  /// Hands a taken batch to the user. It comes back when the last reference is dropped.
  std::shared_ptr<const Batch> Lend(std::unique_ptr<Entry> entry);
  /// Takes back a batch that was not lent. Only a whole one is used again.
  void Abandon(std::unique_ptr<Entry> entry, bool whole);

 private:
  template <typename T>
  struct EntryAllocator;

  void Leave(Entry& entry);
  void Keep(std::unique_ptr<Entry> entry);

  const std::shared_ptr<const BatchFormat> format_;
  const size_t rows_;
  const std::shared_ptr<MemoryBudget> budget_;
  std::mutex mutex_;
  bool keeps_all_ = false;
  size_t capacity_ = 0;
  uint64_t idle_bytes_ = 0;
  size_t taken_ = 0;
  std::vector<std::unique_ptr<Entry>> idle_;
};

}  // namespace pqfeed
