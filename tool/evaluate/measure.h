#pragma once

#include <functional>
#include <string>

#include "evaluate/cases.h"
#include "evaluate/s3_server.h"
#include "job/collective.h"

namespace pqfeed {

/// A case whose data is there to be read.
struct ReadyCase {
  /// As it stands now, with the facts of its data.
  const Case* measured = nullptr;
  Workload workload;
  ReadSettings read;
  std::string data;
  /// What opening the data takes.
  double open_s = 0;
  /// Our own, on the rank that runs it.
  const S3Server* server = nullptr;
};

/// A guess at how long a task takes on storage that keeps up. The case need not be ready.
double ExpectedSeconds(const Task& task, const ReadyCase& ready, const EvaluationSettings& settings,
                       uint64_t ranks);

/// Runs a task in a process of its own. Every rank calls it, and gets the same result. Throws if
/// that process fails, other than for want of memory or time.
Measurement Measure(const Task& task, const ReadyCase& ready, const EvaluationSettings& settings,
                    const std::function<void(std::optional<double> left_s)>& on_progress,
                    Collective& ranks);

}  // namespace pqfeed
