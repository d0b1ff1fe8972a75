#pragma once

#include <string>

#include "cli/command.h"
#include "common/outputs.h"
#include "evaluate/assessment.h"

namespace pqfeed {

/// The flags that `evaluate` and `report` share, and what they do. Only rank 0 writes and prints.
struct ReportFlags {
  std::string markdown;
  bool json = false;
  bool require_go = false;
  Outputs outputs;

  void Declare(Flags& flags);
  /// Throws if saving results into `folder` would replace a file that is not just what `saved`, the
  /// results that are there, gave. `saved` may be null.
  void Reserve(const std::string& folder, const Assessment* saved, bool for_plan);
  /// Writes the report, and with `save` the results too. A plan's `folder` may be empty.
  void Write(const Assessment& assessment, const std::string& folder, bool save);
  /// The results as JSON, or the summary and where the report is.
  void Print(const Assessment& assessment, const std::string& folder) const;
  int ExitStatus(const Assessment& assessment) const;
};

}  // namespace pqfeed
