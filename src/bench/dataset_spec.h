#pragma once

#include <cstdint>

#include "bench/workload.h"
#include "write/generate.h"

namespace pqfeed {

/// The training files of `evaluate`'s own dataset, and of `generate` given no workload or count.
constexpr uint64_t kSmallSetFiles = 3;

/// The dataset that DLIO would generate for this workload.
GenerateSpec DatasetSpecFor(const Workload& workload);

}  // namespace pqfeed
