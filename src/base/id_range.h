#pragma once

#include <vector>

#include "base/range.h"

namespace pqfeed {

/// Of samples.
using IdRange = Range;

/// Joins it to the last one if it follows that.
inline void AppendRange(IdRange range, std::vector<IdRange>& ranges) {
  if (!ranges.empty() && ranges.back().end == range.begin) {
    ranges.back().end = range.end;
  } else {
    ranges.push_back(range);
  }
}

}  // namespace pqfeed
