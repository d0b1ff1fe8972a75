#pragma once

#include <cstdint>

#include "catalog/handle_pool.h"

namespace pqfeed {

/// A hash of a few short ranges of each file, or of 1,024 files that are spread over the dataset.
/// Never 0. It does not depend on the columns chosen. Saved loader states depend on its value.
uint64_t HashPageSample(HandlePool& handles, const StorageCosts& costs, bool waits_out_outages);

}  // namespace pqfeed
