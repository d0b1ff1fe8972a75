#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

namespace pqfeed {

constexpr double Seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; }

/// 0 where the divisor is not positive.
constexpr double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// Of no values, 0.
inline double Mean(const std::vector<double>& values) {
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  return values.empty() ? 0 : sum / static_cast<double>(values.size());
}

/// The population's, as DLIO reports it.
inline double Deviation(const std::vector<double>& values) {
  const double mean = Mean(values);
  std::vector<double> squares = values;
  for (double& value : squares) {
    value = (value - mean) * (value - mean);
  }
  return std::sqrt(Mean(squares));
}

}  // namespace pqfeed
