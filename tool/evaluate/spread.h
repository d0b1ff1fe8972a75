#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace pqfeed {

/// One figure over the repeats of a measurement.
struct Spread {
  size_t count = 0;
  double mean = 0;
  /// The sample standard deviation; 0 for a single value.
  double stdev = 0;
  double min = 0;
  double max = 0;

  Spread operator*(double factor) const {
    return {count, mean * factor, stdev * factor, min * factor, max * factor};
  }
};

/// Empty if there are no values.
std::optional<Spread> SpreadOf(std::span<const double> values);

enum class Standing { kBelow, kWithinSpread, kReached };

/// Within the spread where the values fall on both sides of the threshold, or where their mean is
/// less than one standard deviation from it.
Standing Compare(const Spread& spread, double threshold);

}  // namespace pqfeed
