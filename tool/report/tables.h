#pragma once

#include <string>
#include <vector>

#include "evaluate/assessment.h"
#include "report/document.h"

namespace pqfeed {

/// " †" for a top rate that comes from a run with compute time, and else nothing.
std::string TopRateMark(const Outcome& outcome);
/// "with compute time" or "no compute time".
std::string RunName(const Measurement& run);
/// The keys below a run's `latency` that mean something. A read through the page cache is mostly a
/// copy, so its time is not the storage's.
std::vector<std::string> LatenciesOf(const Measurement& run);

/// Both verdicts for each layout, evaluation or workload.
Document::Table VerdictTable(const Assessment& assessment);
/// Each reader against the target. `brief` leaves out what a terminal has no room for.
Document::Table ReaderTable(const Assessment& assessment, bool brief);
Document::Table CapacityTable(const Assessment& assessment);
/// The evidence for a limit.
Document::Table LoadTable(const Assessment& assessment);
Document::Table CpuTable(const Assessment& assessment);
/// Our own requests, beside the reads that reached the storage.
Document::Table StorageTable(const Assessment& assessment);
Document::Table LatencyTable(const Assessment& assessment);
Document::Table MicrobenchTable(const Assessment& assessment);
Document::Table CriteriaTable(const Assessment& assessment);
/// What one accelerator asks of storage and of its host or, in a plan, what all would.
Document::Table NeedsTable(const Assessment& assessment);

/// A line for each reader on each case, under a line of column names.
std::string RenderCsv(const Assessment& assessment);

}  // namespace pqfeed
