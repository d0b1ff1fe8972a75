#include "base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <vector>

namespace pqfeed {
namespace {

uint64_t PageBytes() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

struct ControlGroup {
  std::string folder;
  /// Version 2, whose files have other names.
  bool unified = false;
};

/// This process's groups that may have `controller`, and all their parents.
std::vector<ControlGroup> ControlGroups(const std::string& membership, const std::string& root,
                                        const std::string& controller) {
  std::vector<ControlGroup> groups;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const bool unified = line.starts_with("0::");
    const size_t path_start = line.find(":/");
    if (path_start == std::string::npos) {
      continue;
    }
    std::string controllers = line.substr(0, path_start + 1);  // like "4:cpu,cpuacct:"
    std::ranges::replace(controllers, ',', ':');
    if (!unified && controllers.find(":" + controller + ":") == std::string::npos) {
      continue;
    }
    for (std::string group = line.substr(path_start + 1);; group.erase(group.rfind('/'))) {
      groups.push_back({unified ? root + group : root + "/" + controller + group, unified});
      if (group.empty()) {
        break;
      }
    }
  }
  return groups;
}

}  // namespace

size_t UsableCores() {
  cpu_set_t allowed;
  const double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  return static_cast<size_t>(std::max(1.0, std::min(cores, std::ceil(CpuQuota().value_or(cores)))));
}

std::optional<double> CpuQuota() {
  static const std::optional<double> quota = CgroupCpuQuota("/proc/self/cgroup", "/sys/fs/cgroup");
  return quota;
}

size_t RanksOnHost() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                           "MV2_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"}) {
    // Slurm lists every host, like "2(x3),1"; the largest count errs on the safe side.
    int64_t most = 0;
    for (const char* item = std::getenv(name); item != nullptr;) {
      most = std::max<int64_t>(most, std::strtoll(item, nullptr, 10));
      item = std::strchr(item, ',');
      item = item == nullptr ? nullptr : item + 1;
    }
    if (most > 0) {
      return static_cast<size_t>(most);
    }
  }
  return 1;
}

size_t CoresForRank() {
  // A launcher may have bound the rank to its own cores already, but a quota is shared.
  const auto online = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  const auto shared = static_cast<size_t>(std::ceil(std::min(online, CpuQuota().value_or(online))));
  return std::clamp<size_t>(shared / RanksOnHost(), 1, UsableCores());
}

std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root) {
  std::optional<uint64_t> tightest;
  for (const auto& [folder, unified] : ControlGroups(membership, root, "memory")) {
    std::ifstream file(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes"));
    if (uint64_t limit = 0; file >> limit) {
      tightest = std::min(limit, tightest.value_or(limit));
    }
  }
  return tightest;
}

std::optional<double> CgroupCpuQuota(const std::string& membership, const std::string& root) {
  std::optional<double> tightest;
  for (const auto& [folder, unified] : ControlGroups(membership, root, "cpu")) {
    // No quota is written as "max" in version 2, and as -1 in version 1.
    double quota = 0;
    double period = 0;
    if (unified) {
      std::ifstream(folder + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) {
      tightest = std::min(quota / period, tightest.value_or(quota / period));
    }
  }
  return tightest;
}

uint64_t UsableMemoryBytes() {
  uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * PageBytes();
  bytes = std::min(bytes, CgroupMemoryLimit("/proc/self/cgroup", "/sys/fs/cgroup").value_or(bytes));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0) {
    bytes = std::min<uint64_t>(bytes, limit.rlim_cur);
  }
  return bytes;
}

uint64_t DefaultMemoryBudget() { return UsableMemoryBytes() / 2 / RanksOnHost(); }

uint64_t ResidentBytes() {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * PageBytes();
}

}  // namespace pqfeed
