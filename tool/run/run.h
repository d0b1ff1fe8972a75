#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/json.h"
#include "common/outputs.h"
#include "job/collective.h"
#include "probe/backend.h"
#include "run/record.h"
#include "workload/read_settings.h"
#include "workload/workload.h"

namespace pqfeed {

struct RunPlan {
  std::string data;
  Workload workload;
  ReadSettings settings;
  ReaderKind reader = ReaderKind::kPaged;
  /// In this process.
  uint64_t accelerators = 1;
  /// Take exactly train.total_training_steps steps, re-reading the dataset where it is too small.
  bool wrap_around = false;
  /// Local folders to evict along with the dataset, such as those of a server on this host.
  std::vector<std::string> also_evict;
  /// The file for a line per sample; empty for none.
  std::string digests;
  bool digest_structure = false;
  /// Repeat the epochs, each time with a new reader, until they have taken this long.
  double min_time_s = 0;
  /// Take only as many steps and epochs as fill about this long; 0 for all.
  double runtime_s = 0;
  /// Stop in mid-epoch once the epochs have taken this long; 0 for never.
  double time_limit_s = 0;
  bool keep_step_times = false;
  /// Decides whether `digests` may be written.
  Outputs outputs;
};

struct RunMeasurements {
  /// With the workload fitted to the dataset.
  RunPlan plan;
  DatasetInfo dataset;
  Backend backend;
  /// By rank. Only this rank's has step times.
  std::vector<RankRecord> ranks;
  bool complete = false;
  bool timed_out = false;
};

/// One emulated training run. Every rank calls it. After Ctrl-C or at its time limit it returns
/// what was measured, and abandons its workers.
RunMeasurements MeasureRun(const RunPlan& plan, Collective& ranks);

/// A time limit that only a run which falls far behind reaches.
double DefaultTimeLimit(const Workload& workload, double runtime_s);

/// As docs/results.md describes it.
Json RunResult(const RunMeasurements& run);

}  // namespace pqfeed
