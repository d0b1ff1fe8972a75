#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pqfeed/loader.h"
#include "pqfeed/stats.h"
#include "run/histogram.h"

namespace pqfeed {

struct StepTimes {
  float batch_wait_s = 0;
  float compute_s = 0;
};

/// One accelerator's epoch. A step counts once every accelerator of the job has finished it.
struct AcceleratorEpoch {
  uint64_t steps = 0;
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  double first_batch_s = 0;
  double batch_wait_s = 0;
  double compute_s = 0;
  double barrier_wait_s = 0;
  double digest_cpu_s = 0;
  /// The part of `batch_wait_s` in which the batch was ready, and the thread not yet awake.
  double late_s = 0;
  double core_wait_s = 0;
  /// DLIO's measured interval: every step but the first.
  uint64_t measured_samples = 0;
  uint64_t measured_payload_bytes = 0;
  double measured_compute_s = 0;
  double measured_s = 0;
  /// Only if asked for, and not sent to other ranks.
  std::vector<StepTimes> step_times;

  /// Both are 0 without a second step.
  double AuPercent() const { return measured_s > 0 ? 100 * measured_compute_s / measured_s : 0; }
  double PerMeasuredSecond(uint64_t amount) const {
    return measured_s > 0 ? static_cast<double>(amount) / measured_s : 0;
  }
};

/// What one process and its storage did over a stretch of time.
struct Usage {
  double wall_s = 0;
  double cpu_s = 0;
  uint64_t opens = 0;
  uint64_t reads = 0;
  uint64_t bytes = 0;
  /// The rows that were read, delivered or not, and what they occupy.
  uint64_t rows = 0;
  uint64_t stored_bytes = 0;
  std::optional<uint64_t> kernel_bytes;
  std::optional<uint64_t> device_reads;
  std::optional<uint64_t> device_bytes;
  double device_wait_s = 0;
  double memory_wait_s = 0;
  /// Summed over threads, with what the hypervisor took.
  std::optional<double> core_wait_s;
  /// For one of the process's cores, on average: see CoreTimes.
  std::optional<double> unclaimed_s;
  /// The longest that one thread ran or was ready to.
  double busiest_thread_s = 0;
};

struct EpochRecord {
  double unix_start = 0;
  uint64_t first_step = 0;
  bool complete = false;
  /// Beyond the workload's epochs, to fill the least time.
  bool repeated = false;
  Usage usage;
  /// On the rank that evicted, else 0.
  std::optional<uint64_t> resident_bytes;
  std::optional<uint64_t> supplied_bytes;
  std::string supplied_by;
  std::vector<AcceleratorEpoch> accelerators;
};

/// All that one process measured in a run.
struct RankRecord {
  /// HostFacts, packed.
  std::string host;
  bool first_on_host = true;
  std::vector<int> cores;
  double unix_start = 0;
  uint64_t dropped_per_epoch = 0;
  /// Of which --runtime may take only some.
  uint64_t epoch_steps = 0;
  /// All openings, of which there is one more for each time that the epochs are repeated.
  Usage opening;
  double first_open_s = 0;
  std::vector<EpochRecord> epochs;
  /// Seconds spent in epochs, and the steps finished by then, at a hundred or so moments.
  std::vector<std::pair<double, uint64_t>> timeline;
  ReaderStats reader;
  /// By accelerator.
  std::vector<std::vector<WorkerStats>> workers;
  std::map<std::string, Histogram::Buckets> latency;
  uint64_t needed_bytes = 0;
  uint64_t process_bytes = 0;
  uint64_t peak_rss_bytes = 0;
  std::vector<std::string> warnings;
};

std::string PackRecord(const RankRecord& record);
RankRecord UnpackRecord(const std::string& bytes);

}  // namespace pqfeed
