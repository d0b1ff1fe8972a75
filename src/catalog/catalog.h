#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "catalog/contents.h"
#include "catalog/handle_pool.h"
#include "catalog/listing.h"
#include "catalog/records.h"
#include "catalog/tables.h"
#include "io/store.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// Files joined into one table, with what their footers say about the chosen columns.
/// Thread-safe once made. Owns the file handles. Making it parses each footer once.
class Catalog final : public Contents {
 public:
  /// A column that cannot be delivered, and the message that kThrow would give.
  struct Refusal {
    std::string name;
    std::string reason;
  };
  enum class OnRefusal { kThrow, kLeaveOut };

  /// What it keeps is charged to `budget`, and opening stays within what is free there. A budget
  /// with less than 32 MiB free counts as having that, so that its owner can go on to name the
  /// whole amount needed: MemoryBytes() may then be more than it could be charged.
  Catalog(const std::shared_ptr<Store>& store, const std::vector<std::string>& paths,
          const DatasetOptions& options, const std::shared_ptr<MemoryBudget>& budget,
          OnRefusal on_refusal = OnRefusal::kThrow);
  /// The rows of `all`, which was opened with `options`, with the fields of ArrangeFilter.
  Catalog(const std::shared_ptr<Store>& store, const Catalog& all, const DatasetOptions& options,
          const Filter& filter, const std::shared_ptr<MemoryBudget>& budget);

  const DatasetInfo& info() const override { return info_; }
  std::span<const Field> fields() const override { return fields_; }
  std::span<const RowGroup> groups() const override { return tables_.groups; }
  size_t GroupOf(uint64_t id) const override;
  const RowSelection* selection(const RowGroup& group) const override {
    return group.live_rows == group.rows ? nullptr : tables_.selections[group.file].get();
  }
  uint64_t FindLive(const RowGroup& group, uint64_t live) const override;
  Chunk chunk(size_t group, size_t field) const override;
  const Leaf& leaf(size_t file, size_t field) const override;
  /// Only where there is a filter, and the field is not constant.
  ChunkStatistics statistics(size_t group, size_t field) const;
  /// DatasetInfo::sample_bytes for a batch from the row group with the largest rows.
  uint64_t MostSampleBytes(size_t batch_rows) const;
  const std::vector<Refusal>& refused() const { return refused_; }

  Store& store() const { return *store_; }
  const std::shared_ptr<Store>& shared_store() const { return store_; }
  HandlePool& handles() { return handles_; }
  /// What it keeps.
  uint64_t MemoryBytes() const { return memory_bytes_; }

  /// The start of a message: "a.parquet: row group 3, column 'mean'".
  std::string Place(size_t group) const;
  std::string Place(size_t group, size_t field) const;
  /// For a catch block: RethrowAt that place, with advice where a row has another shape.
  [[noreturn]] void Rethrow(File* file, size_t group, size_t field,
                            const std::string& detail = "") const;

 private:
  Catalog(const std::shared_ptr<Store>& store, Listing listing, const DatasetOptions& options);
  void OpenWithin(const std::shared_ptr<MemoryBudget>& budget,
                  const std::vector<std::string>& paths, const DatasetOptions& options,
                  OnRefusal on_refusal, const Filter* filter);
  void Open(const std::vector<std::string>& paths, const DatasetOptions& options,
            const std::shared_ptr<MemoryBudget>& budget, OnRefusal on_refusal,
            const Filter* filter);
  void CheckNames(const DatasetOptions& options, const std::vector<Candidate>& partitions) const;
  void DropRefused(std::vector<Candidate>& candidates, OnRefusal on_refusal);
  void AddUp();

  std::shared_ptr<Store> store_;
  Interface interface_;
  DatasetInfo info_;
  HandlePool handles_;
  Tables tables_;
  std::vector<Field> fields_;
  std::vector<FieldSource> sources_;
  std::vector<Refusal> refused_;
  uint64_t memory_bytes_ = 0;
  Reservation reservation_;
};

}  // namespace pqfeed
