#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evaluate/assessment.h"

namespace pqfeed {

/// A condition, and the figures that decide it.
struct Check {
  std::string name;
  /// Empty if what it needs was not measured.
  std::optional<bool> met;
  std::string evidence;
};

/// What keeping files open must gain: `persistent` against `reopen` on the first case.
std::vector<Check> PersistentReaderCriteria(const Record& record);

/// One reader's entry in the case's microbenchmark; null unless that finished.
Json MicrobenchOf(const Case& measured, const std::string& reader);
/// A pass's overhead per row group. The median, since one wait for a core would swamp a mean.
std::optional<double> OverheadSeconds(const Json& pass);

/// MLPerf Storage's rules for a valid run. An evaluation that misses any is indicative.
std::vector<Check> MlperfRules(const Record& record);
bool Indicative(const Record& record);

/// The size of the case's files, with the columns that are not read.
double FileBytes(const Case& measured);
uint64_t FullSizeFiles(const Record& record);
/// The arguments of the same evaluation at the size that the rules need.
std::vector<std::string> FullSizeArguments(const Record& record);

/// Those of the runs, each once, and one if other work took the cores.
std::vector<std::string> WarningsOf(const Record& record);

/// The do-nothing reader's run; null unless the capacity search finished one.
const Measurement* HarnessRun(const Record& record);

}  // namespace pqfeed
