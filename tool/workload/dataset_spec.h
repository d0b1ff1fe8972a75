#pragma once

#include <algorithm>
#include <cstdint>

#include "workload/workload.h"
#include "write/generate.h"

namespace pqfeed {

/// The training files of `evaluate`'s own dataset, and of `generate` given no workload or count.
constexpr uint64_t kSmallSetFiles = 3;

/// The dataset that DLIO would generate for this workload.
GenerateSpec DatasetSpecFor(const Workload& workload);

/// The words that make the workload's dataset take at most `bytes`, as a phrase for a refusal.
std::string SizeThatFits(const Workload& workload, uint64_t bytes);
/// Throws kIo, with those words, if the dataset does not fit the free space at `folder`.
void RequireRoomToGenerate(const Workload& workload, const std::string& folder);

/// The fewest steps that show more than what was prefetched.
constexpr uint64_t StepsNeeded(uint64_t prefetch) { return 5 * (prefetch + 1); }

/// The steps whose compute time comes to `seconds`, and at least those.
uint64_t StepsToFill(const Workload& workload, double seconds);

/// MLPerf Storage's rules: the dataset is this many times the clients' memory,
constexpr uint64_t kRuleMemoryMultiple = 5;
/// an epoch has this many steps,
constexpr uint64_t kRuleSteps = 500;
/// and this many runs follow the warm-up.
constexpr uint64_t kRuleRuns = 5;

/// The fewest training files that the two size rules allow.
struct SizeRules {
  /// These two are rounded down, as MLPerf counts them.
  uint64_t files_for_memory = 0;
  uint64_t files_for_steps = 0;
  /// With whole files for each accelerator, so that every step is really taken.
  uint64_t files_for_every_step = 0;

  uint64_t files() const { return std::max(files_for_memory, files_for_steps); }
  /// What an evaluation needs if it is not to be called indicative.
  uint64_t full_size_files() const { return std::max(files(), files_for_every_step); }
};

/// Memory and accelerators are totals over all hosts.
SizeRules ApplySizeRules(const Workload& workload, uint64_t client_memory_bytes,
                         uint64_t accelerators);

}  // namespace pqfeed
