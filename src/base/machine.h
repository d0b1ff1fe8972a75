#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace pqfeed {

/// Cores that this process may run on.
size_t UsableCores();
/// The machine's memory, or less where a container or `ulimit -v` limits this process.
uint64_t UsableMemoryBytes();
/// Half of that.
uint64_t DefaultMemoryBudget();
uint64_t ResidentBytes();

/// The tightest memory limit on the control groups listed in `membership` (a file like
/// /proc/self/cgroup) and on their parents, under the mount point `root`.
std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root);

}  // namespace pqfeed
