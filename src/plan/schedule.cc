#include "plan/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "base/fail.h"

namespace pqfeed {

namespace {

double DueTime(uint64_t row, double interval) {
  return (static_cast<double>(row) + 0.5) * interval;
}

uint64_t DueBefore(double time, double interval, uint64_t rows) {
  const auto all = std::views::iota(uint64_t{0}, rows);
  return std::ranges::partition_point(all,
                                      [&](uint64_t row) { return DueTime(row, interval) < time; }) -
         all.begin();
}

}  // namespace

std::vector<uint64_t> Quotas(std::span<const uint64_t> sizes, std::span<const double> weights,
                             Stop stop) {
  constexpr uint64_t kMostRows = uint64_t{1} << 50;
  std::vector<uint64_t> quotas(sizes.begin(), sizes.end());
  if (stop == Stop::kAllExhaustedWithoutReplacement) {
    return quotas;
  }
  std::vector<double> ends;
  ends.reserve(sizes.size());
  for (size_t source = 0; source < sizes.size(); ++source) {
    ends.push_back(static_cast<double>(sizes[source]) * (1 / weights[source]));
  }
  const double end =
      stop == Stop::kFirstExhausted ? std::ranges::min(ends) : std::ranges::max(ends);
  for (size_t source = 0; source < sizes.size(); ++source) {
    quotas[source] = DueBefore(end, 1 / weights[source], kMostRows);
    if (quotas[source] == kMostRows) {
      Fail(ErrorKind::kUsage, "a weight is so small that its source would never be exhausted; ",
           "raise it, or give it 0");
    }
  }
  return quotas;
}

Schedule::Schedule(std::vector<uint64_t> rows, std::span<const double> weights)
    : rows_(std::move(rows)), taken_(rows_.size()), size_(std::reduce(rows_.begin(), rows_.end())) {
  for (const double weight : weights) {
    intervals_.push_back(1 / weight);
  }
  FindNext();
}

void Schedule::FindNext() {
  double soonest = std::numeric_limits<double>::infinity();
  for (size_t source = 0; source < rows_.size(); ++source) {
    const double due = DueTime(taken_[source], intervals_[source]);
    if (taken_[source] < rows_[source] && due < soonest) {
      soonest = due;
      source_ = source;
    }
  }
}

void Schedule::Advance() {
  ++taken_[source_];
  ++position_;
  FindNext();
}

void Schedule::Seek(uint64_t position) {
  const auto go_to = [&](double time) {
    position_ = 0;
    for (size_t source = 0; source < rows_.size(); ++source) {
      position_ += taken_[source] = DueBefore(time, intervals_[source], rows_[source]);
    }
    return position_;
  };
  // Doubles above 0 are ordered as their bits are.
  uint64_t bits = 0;
  for (int bit = 62; bit >= 0; --bit) {
    const uint64_t later = bits | uint64_t{1} << bit;
    const auto time = std::bit_cast<double>(later);
    bits = std::isfinite(time) && go_to(time) <= position ? later : bits;
  }
  go_to(std::bit_cast<double>(bits));
  FindNext();
  while (position_ < std::min(position, size_)) {
    Advance();
  }
}

}  // namespace pqfeed
