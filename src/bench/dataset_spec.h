#pragma once

#include <algorithm>
#include <cstdint>

#include "bench/workload.h"
#include "write/generate.h"

namespace pqfeed {

/// The training files of `evaluate`'s own dataset, and of `generate` given no workload or count.
constexpr uint64_t kSmallSetFiles = 3;

/// The dataset that DLIO would generate for this workload.
GenerateSpec DatasetSpecFor(const Workload& workload);

/// The fewest training files that each of MLPerf Storage's two size rules allows.
struct SizeRules {
  /// The dataset is five times the clients' memory.
  uint64_t files_for_memory = 0;
  /// An epoch has 500 steps.
  uint64_t files_for_steps = 0;

  uint64_t files() const { return std::max(files_for_memory, files_for_steps); }
};

/// Memory and accelerators are totals over all hosts.
SizeRules ApplySizeRules(const Workload& workload, uint64_t client_memory_bytes,
                         uint64_t accelerators);

}  // namespace pqfeed
