#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/windows.h"

namespace pqfeed {

/// The options by which an epoch goes on after earlier stages. Unless they ask for it, no row that
/// was left is dropped.
LoaderOptions OptionsToGoOn(LoaderOptions options);
/// The options of rank 0 in an earlier stage. Throws kUsage if the stage is damaged.
LoaderOptions OptionsOfStage(LoaderOptions options, const Stage& stage);
/// The stage that a state is in, without its ends.
Stage StageOf(const LoaderState& state);
inline const Bookmark& EndOf(const Stage& stage, uint64_t rank) {
  return stage.ends[stage.ends.size() == 1 ? 0 : rank];
}
/// All ranks took the last of these steps, so that what they left was dropped.
bool HasEnded(const Stage& stage, uint64_t steps);
uint64_t StepsIn(std::span<const Stage> history);

/// The order of what the stages of `history`, which has some, left of an epoch.
Order OrderAfter(const DatasetInfo& dataset, const LoaderOptions& options, const Order::Kept& kept,
                 uint64_t epoch, std::span<const Stage> history);

/// The rows of a rank that has a stretch of the line and takes it alone, numbered in the order in
/// which they are delivered.
class Deliveries {
 public:
  explicit Deliveries(const Order& order);

  uint64_t PlaceOf(uint64_t index) const;
  /// Empty if the place is another rank's.
  std::optional<uint64_t> IndexOf(uint64_t place) const;
  /// The first `count` of them, and some `later` ones, which ascend.
  void Remove(uint64_t count, std::span<const uint64_t> later, Remainder::Builder& left) const;

 private:
  const BegunWindow& WindowAt(uint64_t place) const;

  const Order& order_;
  Places stretch_;
  std::vector<BegunWindow> windows_;
};

}  // namespace pqfeed
