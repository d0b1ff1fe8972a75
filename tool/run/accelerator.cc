#include "run/accelerator.h"

#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "common/statistics.h"
#include "probe/cpu_load.h"
#include "run/digests.h"

namespace pqfeed {
namespace {

struct Step {
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  double batch_wait_s = 0;
  double compute_s = 0;
  double barrier_wait_s = 0;
  double wall_s = 0;
};

void Count(const Step& step, AcceleratorEpoch& epoch) {
  if (epoch.steps++ == 0) {
    epoch.first_batch_s = step.batch_wait_s;
  } else {
    epoch.measured_samples += step.samples;
    epoch.measured_payload_bytes += step.payload_bytes;
    epoch.measured_compute_s += step.compute_s;
    epoch.measured_s += step.wall_s;
  }
  epoch.samples += step.samples;
  epoch.payload_bytes += step.payload_bytes;
  epoch.batch_wait_s += step.batch_wait_s;
  epoch.compute_s += step.compute_s;
  epoch.barrier_wait_s += step.barrier_wait_s;
}

}  // namespace

Accelerator::Accelerator(const std::shared_ptr<Reader>& reader, const LoaderOptions& options,
                         const RunPlan& plan, Histogram& batch_wait)
    : plan_(plan),
      dataset_(reader->dataset()),
      number_(options.rank),
      batch_wait_(batch_wait),
      random_(options.seed + options.rank),
      loader_(reader, options) {}

AcceleratorEpoch Accelerator::Train(uint64_t epoch, uint64_t first_step, Lockstep& lockstep) {
  prctl(PR_SET_TIMERSLACK, 1);  // the default of 50 microseconds is an eighth of a DLRM step
  // A thread always wakes late. A real accelerator would have gone on with a batch that was ready,
  // so the next step is counted from when this one was due, though only so far back.
  const auto most_late_ns =
      static_cast<uint64_t>(std::min(2e9 * plan_.workload.computation_time, 1e6));
  AcceleratorEpoch record;
  uint64_t step_start = NowNanoseconds();
  loader_.StartEpoch(epoch, first_step);
  while (first_step + record.steps < loader_.steps()) {
    const bool ready = record.steps > 0 && loader_.WaitFor({});
    std::shared_ptr<const Batch> batch = NextBatch();
    uint64_t compute_start = std::max(step_start, NowNanoseconds() - (ready ? most_late_ns : 0));
    const uint64_t waited = compute_start - step_start;
    Step step;
    uint64_t compute_ns = 0;
    if (batch) {
      compute_ns = DrawComputeNanoseconds();
      step = {batch->rows(), batch->payload_bytes(), Seconds(waited), Seconds(compute_ns)};
      record.late_s += ready ? Seconds(waited) : 0;
      if (!plan_.digests.empty()) {
        const uint64_t cpu_start = ThreadCpuNanoseconds();
        digests_ = DigestLines(*batch, dataset_, epoch, number_, plan_.digest_structure);
        record.digest_cpu_s += Seconds(ThreadCpuNanoseconds() - cpu_start);
        compute_start = NowNanoseconds();
      }
    } else {
      lockstep.Stop();
    }

    const std::optional<uint64_t> step_end = lockstep.Arrive(compute_start + compute_ns);
    if (!step_end) {
      break;
    }
    batch.reset();
    step.barrier_wait_s = Seconds(*step_end - compute_start - compute_ns);
    step.wall_s = Seconds(*step_end - std::exchange(step_start, *step_end));
    Count(step, record);
    batch_wait_.Record(waited);
    if (plan_.keep_step_times) {
      record.step_times.push_back(
          {static_cast<float>(step.batch_wait_s), static_cast<float>(step.compute_s)});
    }
  }
  record.core_wait_s = ThreadCoreWaitSeconds();
  return record;
}

std::shared_ptr<const Batch> Accelerator::NextBatch() {
  try {
    return loader_.Next();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) {
      throw;
    }
    return nullptr;
  }
}

uint64_t Accelerator::DrawComputeNanoseconds() {
  const Workload& workload = plan_.workload;
  double seconds = workload.computation_time;
  if (seconds > 0 && workload.computation_time_stdev > 0) {
    seconds = std::normal_distribution(seconds, workload.computation_time_stdev)(random_);
  }
  return static_cast<uint64_t>(std::max(0.0, seconds) * 1e9);
}

}  // namespace pqfeed
