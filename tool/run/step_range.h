#pragma once

#include <cstdint>

#include "pqfeed/reader.h"
#include "workload/workload.h"

namespace pqfeed {

/// The first row of the row group that holds `row`.
uint64_t GroupStart(const DatasetInfo& dataset, uint64_t row);

/// `rows`, rounded up to what the reader fetches together, since it pays for all of that.
/// `buffer_rows` is the size of the shuffle buffer.
uint64_t WholeLoads(uint64_t rows, ReaderKind reader, Shuffle shuffle, uint64_t group_rows,
                    uint64_t buffer_rows);

/// A part of an epoch.
struct StepRange {
  uint64_t first = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - first; }
};

/// At least `steps` of an epoch's steps, or all. They start near the byte that `random` picks,
/// so that short runs on a large dataset do not find each other's rows in a cache below the client.
/// With no compute time they also end with a load, since the rate would otherwise understate.
StepRange ChooseSteps(ReaderKind reader, const Workload& workload, const DatasetInfo& dataset,
                      uint64_t buffer_rows, uint64_t epoch_steps, uint64_t steps, uint64_t random);

}  // namespace pqfeed
