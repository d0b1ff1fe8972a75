#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pqfeed/stats.h"
#include "probe/backend.h"
#include "probe/cpu_load.h"
#include "run/record.h"

namespace pqfeed {

/// Measures from its construction. `backend` must outlive it.
class UsageMeter {
 public:
  /// `stats` are the reader's at this moment.
  UsageMeter(const Backend& backend, const ReaderStats& stats);

  /// Its `core_wait_s` leaves out threads that have ended.
  Usage Read(const ReaderStats& stats) const;

 private:
  const Backend& backend_;
  ReaderStats stats_;
  std::optional<uint64_t> kernel_bytes_;
  std::optional<DeviceCounters> device_;
  std::map<std::string, ThreadTimes> threads_;
  std::vector<int> cores_;
  std::optional<CoreTimes> core_times_;
  uint64_t memory_wait_ns_;
  uint64_t cpu_ns_;
  uint64_t wall_ns_;
};

/// Sets the epoch's `supplied_bytes` and `supplied_by` from the best evidence there is.
/// `uncached_bytes` is the most that can have come from storage before the page cache took over;
/// empty if the page cache was left as it was.
void CountSupplied(const Backend& backend, std::optional<uint64_t> uncached_bytes,
                   bool first_on_host, EpochRecord& epoch);

}  // namespace pqfeed
