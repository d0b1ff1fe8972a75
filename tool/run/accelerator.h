#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "pqfeed/loader.h"
#include "run/histogram.h"
#include "run/lockstep.h"
#include "run/record.h"
#include "run/run.h"

namespace pqfeed {

/// Emulates one accelerator: wait for a batch, sleep for the compute time, meet the others.
/// One thread trains; `plan` and `batch_wait` must outlive it.
class Accelerator {
 public:
  Accelerator(const std::shared_ptr<Reader>& reader, const LoaderOptions& options,
              const RunPlan& plan, Histogram& batch_wait);

  /// Needs a new thread. Returns at the epoch's end, or when `lockstep` ends it. Throws what the
  /// loader throws.
  AcceleratorEpoch Train(uint64_t epoch, uint64_t first_step, Lockstep& lockstep);

  Loader& loader() { return loader_; }
  /// The digest lines of the current step. Call it while the accelerator waits for the others.
  std::string TakeDigests() { return std::exchange(digests_, {}); }

 private:
  /// Null if the loader was cancelled.
  std::shared_ptr<const Batch> NextBatch();
  uint64_t DrawComputeNanoseconds();

  const RunPlan& plan_;
  const DatasetInfo& dataset_;
  const uint64_t number_;
  Histogram& batch_wait_;
  std::mt19937_64 random_;
  std::string digests_;
  Loader loader_;
};

}  // namespace pqfeed
