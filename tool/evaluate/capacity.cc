#include "evaluate/capacity.h"

#include <algorithm>

#include "base/fail.h"
#include "evaluate/wording.h"

namespace pqfeed {
namespace {

/// The smallest count that did not pass, and the largest below it that did.
struct Bracket {
  const Trial* below = nullptr;
  const Trial* above = nullptr;

  explicit Bracket(std::span<const Trial> trials) {
    for (const Trial& trial : trials) {
      if (trial.judgement.verdict != Verdict::kGo && trial.accelerators < high(UINT64_MAX)) {
        above = &trial;
      }
    }
    for (const Trial& trial : trials) {
      if (trial.accelerators > low() && trial.accelerators < high(UINT64_MAX)) {
        below = &trial;
      }
    }
  }

  uint64_t low() const { return below != nullptr ? below->accelerators : 0; }
  uint64_t high(uint64_t if_none) const { return above != nullptr ? above->accelerators : if_none; }
};

/// A saturated reader delivers the same total whatever the count, so this is where it should end.
double AcceleratorsServed(const Trial& trial) {
  return trial.headroom * static_cast<double>(trial.accelerators);
}

}  // namespace

std::optional<uint64_t> NextCount(std::span<const Trial> trials, uint64_t max_accelerators) {
  const Bracket bracket(trials);
  const uint64_t low = bracket.low();
  const uint64_t high = std::min(bracket.high(UINT64_MAX), max_accelerators + 1);
  // A refusal takes no time, unlike a run, and says only what the budget is.
  if (bracket.above != nullptr && bracket.above->judgement.limit == Limit::kMemory &&
      bracket.above->judgement.verdict != Verdict::kNoGo) {
    const uint64_t next = high - std::max<uint64_t>(1, high / 16);
    return next > low ? std::optional(next) : std::nullopt;
  }
  if (high <= low + 1) {
    return std::nullopt;
  }
  // Estimates that have not closed the bracket in a few tries give way to bisection.
  double next = bracket.above != nullptr ? (low + high) / 2 : 2 * low;
  if (trials.size() < 5 && trials.back().headroom > 0) {
    next = AcceleratorsServed(trials.back());
  }
  return std::clamp<double>(next, low + 1, high - 1);
}

Capacity ConcludeSearch(std::span<const Trial> trials, uint64_t max_accelerators) {
  const Bracket bracket(trials);
  Capacity capacity{.accelerators = bracket.low()};
  for (const Trial& trial : trials) {
    if (trial.accelerators <= bracket.low()) {
      capacity.headroom = std::max(capacity.headroom, AcceleratorsServed(trial));
    }
  }
  const bool finished = !NextCount(trials, max_accelerators);
  if (bracket.above == nullptr || !finished) {
    capacity.evidence =
        finished ? "The search stopped at --max-accelerators." : "The search was not finished.";
    return capacity;
  }
  const Trial& above = *bracket.above;
  const bool failed = above.judgement.verdict == Verdict::kNoGo;
  capacity.at_least = !failed;
  capacity.limit = above.judgement.limit;
  capacity.evidence =
      Cat("With ", FormatCount(above.accelerators, "accelerator"), ": ", above.judgement.reason);
  if (failed) {
    const double served = std::max<double>(AcceleratorsServed(above), bracket.low());
    capacity.headroom = bracket.below != nullptr ? std::min(capacity.headroom, served) : served;
  }
  return capacity;
}

}  // namespace pqfeed
