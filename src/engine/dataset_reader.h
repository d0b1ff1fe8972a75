#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "catalog/catalog.h"
#include "engine/row_source.h"

namespace pqfeed {

/// What all readers of files share: the catalog, counters, and the admission of loaders.
class DatasetReader : public RowSource, public std::enable_shared_from_this<DatasetReader> {
 public:
  /// `budget` is the one that the catalog was charged to.
  DatasetReader(std::shared_ptr<Catalog> catalog, const ReaderOptions& options,
                std::shared_ptr<MemoryBudget> budget);

  ReaderKind kind() const final { return options_.kind; }
  const DatasetInfo& dataset() const final { return catalog_->info(); }
  ReaderStats stats() const final;
  void DropCachedData() override {}

  const std::shared_ptr<const BatchFormat>& format() const final { return format_; }
  const std::shared_ptr<MemoryBudget>& budget() const final { return budget_; }
  Grants& grants() final { return grants_; }
  bool reads_from_cache() const final { return catalog_->store().costs().cached; }
  uint64_t HashOfPages(bool required) final;
  uint64_t MemoryNeeded(const Demand& demand) final;
  std::shared_ptr<void> Admit(const Demand& demand) final;
  uint64_t FreeBytes() const final { return free_bytes_; }
  size_t WorkersAtOnce(size_t workers) const final;
  void PrepareToTake(size_t workers) final;

  Catalog& catalog() const { return *catalog_; }
  const ReaderOptions& options() const { return options_; }

 protected:
  /// What reading takes, beside the batches.
  struct Needs {
    /// Once, however many tasks there are.
    uint64_t shared = 0;
    /// Once for each stream. With less it is much slower.
    uint64_t wanted = 0;
    uint64_t per_task = 0;
    /// The row group that needs most, to name in a refusal.
    size_t largest_group = 0;
  };

  /// Everything admitted at present.
  struct Load {
    size_t streams = 1;
    size_t workers = 1;
    /// The part of the budget that is left for caches and work in flight.
    uint64_t spare_bytes = 0;
    /// What is left of that beside the Needs.
    uint64_t free_bytes = 0;
    /// All windows, and those that loaders could do without.
    uint64_t window_bytes = 0;
    uint64_t optional_bytes = 0;
  };

  /// Needs that may take some reads to find, where those from the footers do not fit.
  virtual Needs MeasureNeeds() { return needs_; }
  /// DatasetInfo::sample_bytes, or more where the first rows show that the footers understate it.
  virtual uint64_t MeasureSampleBytes() const { return dataset().sample_bytes; }
  /// Returns the room for grants.
  virtual Grants::Amount Adapt(const Load& load) {
    return {load.spare_bytes - std::min(load.spare_bytes, needs_.shared), UINT64_MAX};
  }
  virtual void AddStats(ReaderStats& /*stats*/) const {}

  const std::shared_ptr<Catalog> catalog_;
  const ReaderOptions options_;
  const std::shared_ptr<MemoryBudget> budget_;
  const std::shared_ptr<const BatchFormat> format_;
  /// Set by the derived constructor, and then guarded by `mutex_`.
  Needs needs_;

 private:
  friend class DatasetFill;

  struct Admitted {
    size_t streams = 0;
    size_t workers = 0;
    uint64_t bytes = 0;
    uint64_t window_bytes = 0;
    uint64_t optional_bytes = 0;
  };

  uint64_t BytesOf(const Demand& demand, const BatchFormat& format) const;
  /// Returns with the lock, and with needs that are measured if they would not fit beside `bytes`.
  std::unique_lock<std::mutex> LockFor(uint64_t bytes);
  void Require(const Demand& demand, std::unique_lock<std::mutex>& lock);
  // These need mutex_.
  uint64_t LeastWith(uint64_t bytes) const;
  void Retune();

  Grants grants_;
  /// Ragged fields whose lists some file declares to have one size.
  std::vector<size_t> fields_with_list_sizes_;
  std::atomic<uint64_t> hash_of_pages_ = 0;
  /// Since the last batch was finished.
  std::atomic<bool> storage_failed_ = false;
  std::atomic<uint64_t> free_bytes_ = 0;
  std::atomic<size_t> streams_ = 1;
  /// The most that any take has had; takes are not admitted.
  std::atomic<size_t> take_workers_ = 0;

  mutable std::mutex mutex_;
  bool has_measured_ = false;
  Admitted admitted_;
  Reservation standing_;
  ReaderStats totals_;
  DecodingTally decodings_;
};

/// A fill from a DatasetReader's files.
class DatasetFill : public Fill {
 public:
  DatasetFill(DatasetReader& reader, JobQueue& queue)
      : Fill(queue, reader.grants()), catalog_(reader.catalog()), reader_(reader) {}

 protected:
  /// Checks declared sizes, and counts the part.
  void Check() override;
  bool Recovers(const std::exception_ptr& error) override;
  /// Runs `work` while `grant` holds `wanted`. False if the task has been suspended until it does.
  bool RunWithGrant(size_t task, Grants::Grant& grant, Grants::Amount wanted,
                    const std::function<void()>& work);

  Catalog& catalog_;

 private:
  void CheckListSizes(size_t field) const;

  DatasetReader& reader_;
};

}  // namespace pqfeed
