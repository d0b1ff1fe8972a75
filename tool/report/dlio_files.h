#pragma once

#include <cstddef>
#include <string>

#include "common/json.h"
#include "run/run.h"

namespace pqfeed {

/// DLIO's <n>_output.json and <n>_per_epoch_stats.json for this rank's accelerators, and on rank 0
/// summary.json. `result` is the run's RunResult, and the run must have kept step times.
Files DlioFiles(const RunMeasurements& run, const Json& result, size_t rank,
                const std::string& folder);

/// The [METRIC] lines that end DLIO's log.
std::string DlioMetricLines(const Json& result);

}  // namespace pqfeed
