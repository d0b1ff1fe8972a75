#include "run/usage.h"

#include <algorithm>

#include "base/clock.h"
#include "base/wait_times.h"
#include "common/statistics.h"
#include "probe/host.h"

namespace pqfeed {

UsageMeter::UsageMeter(const Backend& backend, const ReaderStats& stats)
    : backend_(backend),
      stats_(stats),
      kernel_bytes_(ProcessFetchedBytes(backend)),
      device_(ReadDeviceCounters(backend)),
      threads_(ReadThreadTimes()),
      cores_(AllowedCores()),
      core_times_(ReadCoreTimes(cores_)),
      memory_wait_ns_(ProcessMemoryWaitNanoseconds()),
      cpu_ns_(ProcessCpuNanoseconds()),
      wall_ns_(NowNanoseconds()) {}

Usage UsageMeter::Read(const ReaderStats& stats) const {
  Usage usage{.wall_s = Seconds(NowNanoseconds() - wall_ns_),
              .cpu_s = Seconds(ProcessCpuNanoseconds() - cpu_ns_),
              .opens = stats.io.opens - stats_.io.opens,
              .reads = stats.io.reads - stats_.io.reads,
              .bytes = stats.io.bytes - stats_.io.bytes,
              .rows = stats.samples - stats_.samples,
              .stored_bytes = stats.stored_bytes - stats_.stored_bytes,
              .memory_wait_s = Seconds(ProcessMemoryWaitNanoseconds() - memory_wait_ns_)};
  double stolen_s = 0;
  if (const auto times = ReadCoreTimes(cores_); times && core_times_) {
    usage.unclaimed_s =
        (times->unclaimed_s - core_times_->unclaimed_s) / static_cast<double>(cores_.size());
    stolen_s = times->stolen_s - core_times_->stolen_s;
  }
  for (const auto& [thread, now] : ReadThreadTimes()) {
    const ThreadTimes before = threads_.contains(thread) ? threads_.at(thread) : ThreadTimes{};
    const double waited_s = std::max(0.0, now.waiting_s - before.waiting_s);
    usage.core_wait_s = usage.core_wait_s.value_or(stolen_s) + waited_s;
    usage.busiest_thread_s =
        std::max(usage.busiest_thread_s, now.running_s - before.running_s + waited_s);
  }
  if (const auto kernel_bytes = ProcessFetchedBytes(backend_); kernel_bytes && kernel_bytes_) {
    usage.kernel_bytes = *kernel_bytes - *kernel_bytes_;
  }
  if (const auto device = ReadDeviceCounters(backend_); device && device_) {
    usage.device_reads = device->reads - device_->reads;
    usage.device_bytes = device->bytes - device_->bytes;
    usage.device_wait_s = 1e-3 * static_cast<double>(device->milliseconds - device_->milliseconds);
  }
  return usage;
}

void CountSupplied(const Backend& backend, std::optional<uint64_t> uncached_bytes,
                   bool first_on_host, EpochRecord& epoch) {
  if (backend.io_mode != "buffered" || backend.in_memory) {
    epoch.supplied_by = "requests";
    epoch.supplied_bytes = epoch.usage.bytes;
  } else if (backend.is_nfs() && epoch.usage.device_bytes) {
    epoch.supplied_by = "mount";
    epoch.supplied_bytes =
        first_on_host ? *epoch.usage.device_bytes : 0;  // it counts for all ranks
  } else if (epoch.usage.kernel_bytes) {
    epoch.supplied_by = "kernel";
    epoch.supplied_bytes = epoch.usage.kernel_bytes;
  } else if (uncached_bytes) {
    epoch.supplied_by = "residency";
    epoch.supplied_bytes = std::min(epoch.usage.bytes, *uncached_bytes);
  } else {
    epoch.supplied_by = "unknown";
  }
}

}  // namespace pqfeed
