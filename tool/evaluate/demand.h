#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evaluate/record.h"

namespace pqfeed {

/// What each accelerator takes in a second, as --demand gives it.
struct StatedDemand {
  double amount = 0;
  bool in_bytes = false;
};

/// From "2000 samples/s" or "500MB/s". Throws kUsage.
StatedDemand ParseDemand(const std::string& text);

/// The size of a sample of these columns in the workload's own dataset; of all that it reads, for
/// none.
uint64_t SampleBytesOf(const Workload& workload, const std::vector<std::string>& columns = {});

/// The mean. Footers can be far off for strings and lists, so some rows of those are read.
uint64_t DeliveredSampleBytes(const std::shared_ptr<Reader>& reader);

/// Whether samples of this size, with these columns where they are known, are the workload's.
bool HasSamplesOf(const Workload& workload, uint64_t sample_bytes,
                  const std::vector<std::string>& columns = {});

/// Sets the workload's batch and compute time for a dataset with these columns. A workload's own
/// pace holds only for its own samples; for others, without a stated demand, there is none.
void SetPace(Workload& workload, const std::optional<StatedDemand>& demand,
             const DatasetFacts& dataset, const std::vector<std::string>& columns,
             uint64_t accelerators, double longest_step_s);

/// Whether the case has the workload's samples, rate and threshold.
bool IsCaseOf(const Workload& workload, const Case& measured);

/// Clears the name of a built-in workload that the case is not one of.
void DropFalseName(Case& measured);

}  // namespace pqfeed
