#pragma once

#include <algorithm>
#include <span>

#include "plan/scans.h"

namespace pqfeed {

/// The ids of a take, as a list or as one range.
struct TakenIds {
  uint64_t size() const { return list.empty() ? range.size() : list.size(); }

  /// Appends those from `first` on, up to so many and in up to so many ranges. Returns how many.
  uint64_t Append(uint64_t first, uint64_t most, size_t most_ranges,
                  std::vector<IdRange>& out) const {
    most = std::min(most, size() - first);
    if (list.empty()) {
      out.push_back({range.begin + first, range.begin + first + most});
      return most;
    }
    uint64_t count = 0;
    for (; count < most && out.size() < most_ranges; ++count) {
      AppendRange({list[first + count], list[first + count] + 1}, out);
    }
    return count;
  }

  /// They ascend, and most lie so close behind the one before that reading on is the cheapest way.
  bool GoForwards(const DatasetInfo& dataset) const {
    if (size() < 2 || list.empty()) {
      return size() >= 2;
    }
    return std::ranges::adjacent_find(list, std::greater_equal()) == list.end() &&
           (list.back() - list.front()) / (list.size() - 1) <= LongestGap(dataset) / 8 + 1;
  }

  std::span<const uint64_t> list;
  IdRange range;
};

}  // namespace pqfeed
