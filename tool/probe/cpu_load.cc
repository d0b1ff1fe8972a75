#include "probe/cpu_load.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/statistics.h"

namespace pqfeed {
namespace {

std::optional<ThreadTimes> ReadSchedulerTimes(const std::filesystem::path& thread) {
  uint64_t running = 0;
  uint64_t waiting = 0;
  return std::ifstream(thread / "schedstat") >> running >> waiting
             ? std::optional(ThreadTimes{Seconds(running), Seconds(waiting)})
             : std::nullopt;
}

}  // namespace

std::optional<CoreTimes> ReadCoreTimes(const std::vector<int>& cores, const std::string& path) {
  enum Field { kUser, kNice, kSystem, kIdle, kIoWait, kIrq, kSoftIrq, kSteal, kFields };
  const auto tick_s = 1 / static_cast<double>(sysconf(_SC_CLK_TCK));
  CoreTimes times;
  double all_ticks = 0;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line) && line.starts_with("cpu");) {
    std::istringstream fields(line.substr(3));
    int core = -1;
    if (line.starts_with("cpu ") || !(fields >> core) || std::ranges::count(cores, core) == 0) {
      continue;
    }
    std::array<double, kFields> ticks{};
    for (double& field : ticks) {
      fields >> field;
      all_ticks += field;
    }
    times.unclaimed_s += (ticks[kIdle] + ticks[kIoWait] + ticks[kIrq] + ticks[kSoftIrq]) * tick_s;
    times.stolen_s += ticks[kSteal] * tick_s;
  }
  // Some sandboxes show nothing but zeros.
  return all_ticks > 0 ? std::optional(times) : std::nullopt;
}

std::map<std::string, ThreadTimes> ReadThreadTimes() {
  std::map<std::string, ThreadTimes> threads;
  std::error_code error;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error)) {
    if (const std::optional<ThreadTimes> times = ReadSchedulerTimes(thread.path())) {
      threads[thread.path().filename()] = *times;
    }
  }
  return threads;
}

double ThreadCoreWaitSeconds() {
  return ReadSchedulerTimes("/proc/thread-self").value_or(ThreadTimes{}).waiting_s;
}

}  // namespace pqfeed
