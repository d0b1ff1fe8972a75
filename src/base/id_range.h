#pragma once

#include <cstdint>
#include <vector>

namespace pqfeed {

/// Samples [begin, end).
struct IdRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool operator==(const IdRange&) const = default;
};

/// Joins it to the last one if it follows that.
inline void AppendRange(IdRange range, std::vector<IdRange>& ranges) {
  if (!ranges.empty() && ranges.back().end == range.begin) {
    ranges.back().end = range.end;
  } else {
    ranges.push_back(range);
  }
}

}  // namespace pqfeed
