#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace pqfeed {

/// Totals since boot over some cores: subtract two readings.
struct CoreTimes {
  /// Idle, or serving interrupts, which may be those of our own reads.
  double unclaimed_s = 0;
  /// Taken by the hypervisor.
  double stolen_s = 0;
};

std::optional<CoreTimes> ReadCoreTimes(const std::vector<int>& cores,
                                       const std::string& path = "/proc/stat");

struct ThreadTimes {
  double running_s = 0;
  /// Ready to run, but without a core.
  double waiting_s = 0;
};

/// For each thread of this process. Empty where the kernel does not say.
std::map<std::string, ThreadTimes> ReadThreadTimes();
double ThreadCoreWaitSeconds();

}  // namespace pqfeed
