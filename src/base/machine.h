#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace pqfeed {

/// Cores that this process may run on, or fewer where a container's CPU quota, rounded up, is less.
size_t UsableCores();
/// That quota in cores; empty where there is none.
std::optional<double> CpuQuota();
/// The processes of this job on this host, as torchrun, MPI's launchers and srun announce them.
size_t RanksOnHost();
/// This rank's share of the cores, which is at least one.
size_t CoresForRank();
/// The machine's memory, or less where a container or `ulimit -v` limits this process.
uint64_t UsableMemoryBytes();
/// Half of that, shared among the host's ranks.
uint64_t DefaultMemoryBudget();
uint64_t ResidentBytes();

/// The tightest memory limit on the control groups listed in `membership` (a file like
/// /proc/self/cgroup) and on their parents, under the mount point `root`.
std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root);
/// The same for their CPU quotas, in cores.
std::optional<double> CgroupCpuQuota(const std::string& membership, const std::string& root);

}  // namespace pqfeed
