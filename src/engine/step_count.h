#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/rank_walk.h"

namespace pqfeed {

/// Finds how many steps all ranks take with packing or buckets, by going through their rows. Every
/// rank comes to the same number, so none has to wait for another.
class StepCount {
 public:
  /// `own` is of this epoch. All three must outlive it.
  StepCount(const Mixture& mix, const MixOrder& own, Composition& composition,
            std::optional<uint64_t> own_steps);

  /// Empty if it is not done by the deadline. With `drop_last` it counts no further than the
  /// order's most steps.
  std::optional<uint64_t> Run(RankWalk::Deadline deadline);

 private:
  void Add(uint64_t steps);

  const Mixture& mix_;
  const MixOrder& own_;
  Composition& composition_;
  const bool takes_least_;
  uint64_t steps_;
  /// The ranks that are yet to be counted, and where to begin.
  std::map<uint64_t, Bookmark> ranks_;
  std::unique_ptr<RankWalk> walk_;
};

}  // namespace pqfeed
