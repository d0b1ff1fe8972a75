#pragma once

#include <cstdint>

namespace pqfeed {

/// The numbers [begin, end).
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

}  // namespace pqfeed
