#include "base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace pqfeed {
namespace {

uint64_t PageBytes() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace

size_t UsableCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<size_t>(CPU_COUNT(&allowed));
  }
  return static_cast<size_t>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root) {
  std::optional<uint64_t> tightest;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const bool unified = line.starts_with("0::");
    const size_t path_start = line.find(":/");
    if (path_start == std::string::npos ||
        (!unified && line.find(":memory:") == std::string::npos)) {
      continue;
    }
    for (std::string group = line.substr(path_start + 1);; group.erase(group.rfind('/'))) {
      std::ifstream file(unified ? root + group + "/memory.max"
                                 : root + "/memory" + group + "/memory.limit_in_bytes");
      if (uint64_t limit = 0; file >> limit) {
        tightest = std::min(limit, tightest.value_or(limit));
      }
      if (group.empty()) {
        break;
      }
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

uint64_t DefaultMemoryBudget() { return UsableMemoryBytes() / 2; }

uint64_t ResidentBytes() {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * PageBytes();
}

}  // namespace pqfeed
