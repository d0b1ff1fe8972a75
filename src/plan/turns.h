#pragma once

#include <algorithm>
#include <cstdint>

namespace pqfeed {

/// How several processes share a rank's steps: each in turn takes `steps` consecutive ones.
struct Turns {
  uint64_t processes = 1;
  uint64_t steps = 1;

  uint64_t ProcessOf(uint64_t step) const { return step / steps % processes; }

  /// Where the process that takes `step` is after `count` of its own steps.
  uint64_t After(uint64_t step, uint64_t count) const {
    const uint64_t offset = step % steps + count;
    return (step / steps + offset / steps * processes) * steps + offset % steps;
  }

  /// The first step of the process whose turn comes `later` turns after that of `step`.
  uint64_t Later(uint64_t step, uint64_t later) const {
    return later == 0 ? step : (step / steps + later) * steps;
  }

  /// How many steps in [step, end) the process that takes `step` has.
  uint64_t Count(uint64_t step, uint64_t end) const {
    if (step >= end) {
      return 0;
    }
    const uint64_t span = end - (step - step % steps);
    const uint64_t round = processes * steps;
    return span / round * steps + std::min(span % round, steps) - step % steps;
  }

  bool operator==(const Turns&) const = default;
};

}  // namespace pqfeed
