#pragma once

#include <memory>
#include <vector>

#include "engine/dataset_reader.h"
#include "engine/paged_state.h"
#include "plan/estimate.h"

namespace pqfeed {

/// The default reader, which reads only the pages that a batch needs.
class PagedReader final : public DatasetReader {
 public:
  PagedReader(std::shared_ptr<Catalog> catalog, const ReaderOptions& options,
              std::shared_ptr<MemoryBudget> budget);

  std::shared_ptr<const BatchFormat> window_format() const override;
  std::unique_ptr<Fill> NewFill(JobQueue& queue) override;
  std::unique_ptr<ReadAhead> NewReadAhead(JobQueue& queue, size_t workers,
                                          const NextIds& next) override;
  std::optional<ScatteredMeans> MeansToScatter() const override;
  uint64_t drops() const override { return drops_; }
  void DropCachedData() override;

  PagedState& state() { return state_; }

 private:
  Needs NeedsOf(const MemoryEstimate& estimate) const;
  Needs MeasureNeeds() override;
  uint64_t MeasureSampleBytes() const override;
  Grants::Amount Adapt(const Load& load) override;
  void AddStats(ReaderStats& stats) const override;

  PagedState state_;
  const MemoryEstimate estimate_;
  /// What a row takes in each field, judged by the first row group.
  std::vector<uint64_t> field_bytes_;
  std::atomic<uint64_t> room_to_scatter_ = 0;
  std::atomic<uint64_t> drops_ = 0;
};

}  // namespace pqfeed
