#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/memory_budget.h"
#include "base/work_gate.h"
#include "catalog/catalog.h"
#include "pqfeed/reader.h"
#include "scan/batch_buffers.h"
#include "scan/plan.h"
#include "scan/routes.h"

namespace pqfeed {

/// What all readers share: batches, counters, and the memory budget.
///
/// The budget is kept in two steps. From the footers a reader estimates what one worker needs, and
/// only as many fetch at once as fit. Every allocation is then charged as it is made; a slice that
/// finds no room is tried once more with no other running, and only then fails.
class ReaderBase : public Reader, public std::enable_shared_from_this<ReaderBase> {
 public:
  /// `budget` is the one that the catalog was charged to.
  ReaderBase(std::unique_ptr<Catalog> catalog, const ReaderOptions& options,
             std::shared_ptr<MemoryBudget> budget);

  ReaderKind kind() const final { return options_.kind; }
  const DatasetInfo& dataset() const final { return catalog_->info(); }
  ReaderStats stats() const final;
  std::unique_ptr<Batch> NewBatch(size_t rows, std::span<const std::span<std::byte>> buffers) final;
  std::span<const Slice> Plan(std::span<const uint64_t> ids, Access access, size_t workers,
                              Batch& batch) final;
  void Fetch(Batch& batch, size_t slice) final;
  void Finish(Batch& batch) final;
  uint64_t HashOfPages(bool required) final;
  uint64_t MemoryNeeded(const Demand& demand) const final;
  std::shared_ptr<void> Admit(const Demand& demand) final;
  void DropCachedData() override {}

 protected:
  struct Needs {
    /// Once, however many workers there are.
    uint64_t shared = 0;
    uint64_t per_worker = 0;
    /// The row group that needs most, to name in a refusal.
    size_t largest_group = 0;
  };

  /// Everything admitted at present.
  struct Load {
    size_t streams = 1;
    size_t workers = 1;
    /// The most rows that one stream has in its batches.
    uint64_t batch_rows = 0;
    /// The part of the budget that is left for caches and work in flight.
    uint64_t spare_bytes = 0;
  };

  virtual BatchPlan Cut(std::vector<RowRun> runs, Access access, size_t workers) const = 0;
  /// Writes the task's fields, except constants, and makes sure that no file that it read from has
  /// changed. After kMemory it may be called for the same task again.
  virtual void Run(BatchBuffers& batch, const Task& task, RouteTally& routes) = 0;
  virtual void Adapt(const Load& /*load*/) {}
  virtual void AddStats(ReaderStats& /*stats*/) const {}

  const std::unique_ptr<Catalog> catalog_;
  const ReaderOptions options_;
  const std::shared_ptr<MemoryBudget> budget_;
  const std::shared_ptr<const BatchFormat> format_;
  /// Set by the derived constructor.
  Needs needs_;
  /// All work that takes memory passes through it.
  WorkGate gate_;

 private:
  struct Admitted {
    size_t streams = 0;
    size_t workers = 0;
    uint64_t batch_bytes = 0;
  };

  BatchBuffers& Own(Batch& batch) const;
  void WriteConstants(BatchBuffers& batch, const Task& task, RouteTally& routes) const;
  /// Lists that a file declares to have one size, in columns that are delivered ragged.
  void CheckListSizes(const BatchBuffers& batch, size_t field) const;
  template <typename Work>
  void WithRoom(const Work& work);

  // These three need mutex_.
  uint64_t NeededWith(uint64_t batch_bytes) const;
  void Require(const Demand& demand) const;
  void Retune();

  uint64_t BatchBytesOf(const Demand& demand) const;
  uint64_t StandingBytes() const;

  std::vector<size_t> fields_with_constants_;
  std::vector<size_t> fields_with_list_sizes_;

  std::atomic<uint64_t> hash_of_pages_ = 0;
  /// Since the last batch was finished.
  std::atomic<bool> storage_failed_ = false;

  mutable std::mutex mutex_;
  Admitted admitted_;
  uint64_t most_batch_rows_ = 0;
  /// The most workers that any Plan has named; callers of Read are not admitted.
  size_t planned_workers_ = 0;
  Reservation standing_;
  ReaderStats totals_;
  RouteTally routes_;
};

}  // namespace pqfeed
