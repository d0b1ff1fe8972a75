#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "plan/order.h"
#include "plan/schedule.h"

namespace pqfeed {

/// Its batches are not simply those of one Order.
bool IsRecipe(const Mixture& mix, const LoaderOptions& options);
/// The rows' lengths decide the steps, so each rank has a position of its own.
inline bool RanksMoveApart(const LoaderOptions& options) { return options.pack || options.bucket; }
inline bool IsTaken(const Bookmark& mark, uint64_t offset) {
  return offset / 8 < mark.taken.size() && (mark.taken[offset / 8] >> offset % 8 & 1) != 0;
}

/// The rows that one rank draws from the sources of a mix in an epoch, before they are made into
/// steps. Each source has an Order of its own, whose batches are called chunks here, and each rank
/// has a like share of every source. It does no I/O, and the readers must outlive it.
class MixOrder {
 public:
  /// A source that is read.
  struct Lane {
    /// In Mixture::sources.
    size_t source = 0;
    Order order;
    /// By place, the tokens of a row that earlier stages delivered.
    std::map<uint64_t, uint64_t> cuts;
  };

  /// Of the rows that `history` left. The weights are of rows. Throws kUsage if the options make no
  /// sense, or leave an epoch no steps.
  MixOrder(const Mixture& mix, const LoaderOptions& wanted, uint64_t epoch,
           std::span<const Stage> history);

  /// As in Order.
  const LoaderOptions& options() const { return options_; }
  const std::vector<Lane>& lanes() const { return lanes_; }
  /// Without LoaderState::pages.
  const LoaderState& start() const { return start_; }
  void SetRank(uint64_t rank);
  /// Only without a history.
  void SetEpoch(uint64_t epoch);

  /// Its sources are the lanes.
  Schedule schedule() const;
  /// Lane::cuts by the number of the row among this rank's of that lane.
  std::map<uint64_t, uint64_t> CutsOf(size_t lane) const;

  /// Of this rank, and of the one that has most. Where ranks move apart, these are mere bounds.
  uint64_t steps() const { return std::min(UncappedSteps(options_.rank), cap_); }
  uint64_t most_steps() const { return std::min(UncappedSteps(0), cap_); }
  /// This rank's rows in its first steps. Where ranks move apart, all that it has.
  uint64_t RowsBefore(uint64_t step) const { return RowsBefore(options_.rank, step); }
  /// Of all ranks, with those that are dropped.
  uint64_t length() const { return rows_; }
  uint64_t dropped_samples() const;

 private:
  void SetOptions(const LoaderOptions& wanted);
  Order::Kept KeptOf(const DatasetInfo& dataset, uint64_t rows, LoaderOptions& options) const;
  void GoOnAfter(const Stage& stage, const LoaderOptions& next);
  uint64_t UncappedSteps(uint64_t rank) const;
  uint64_t RowsOf(uint64_t rank) const;
  uint64_t RowsBefore(uint64_t rank, uint64_t step) const;

  LoaderOptions options_;
  std::vector<Lane> lanes_;
  std::vector<double> weights_;
  /// Of all ranks, and those of the sources that the epoch ends before.
  uint64_t rows_ = 0;
  uint64_t unreached_ = 0;
  uint64_t cap_ = Loader::kUnknownSteps;
  LoaderState start_;
};

}  // namespace pqfeed
