#pragma once

#include <string>
#include <vector>

#include "evaluate/assessment.h"

namespace pqfeed {

/// Several evaluations that give one page: what `evaluate --plan` reads.
struct PlanFile {
  struct Part {
    /// Also that of its folder.
    std::string name;
    std::string description;
    /// The words after "pqfeed evaluate". They may hold secrets, and are never saved.
    std::vector<std::string> arguments;
  };

  PlanHeader header;
  std::vector<Part> evaluations;
  /// About keys that were not understood.
  std::vector<std::string> warnings;
};

/// Throws kUsage, naming the file and the line.
PlanFile ReadPlanFile(const std::string& path);

}  // namespace pqfeed
