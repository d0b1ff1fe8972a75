#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "evaluate/verdict.h"

namespace pqfeed {

/// The count of accelerators per process to try next, or nothing once the answer is known. `trials`
/// are in the order made.
std::optional<uint64_t> NextCount(std::span<const Trial> trials, uint64_t max_accelerators);

struct Capacity {
  /// The most that passed, per process; 0 if none did.
  uint64_t accelerators = 0;
  /// The search ended without the reader falling behind for a fault of its own.
  bool at_least = true;
  Limit limit = Limit::kNotFound;
  /// What shows that limit.
  std::string evidence;
  /// The pass rates that it delivers in all: at least `accelerators`, and under a count that
  /// failed.
  double headroom = 0;
};

Capacity ConcludeSearch(std::span<const Trial> trials, uint64_t max_accelerators);

}  // namespace pqfeed
