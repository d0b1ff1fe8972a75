#pragma once

#include <string>
#include <utility>
#include <vector>

#include "evaluate/assessment.h"
#include "report/document.h"

namespace pqfeed {

// The words that tell a report's cases apart.

/// A row's cells, each with its column's label.
using Cells = std::vector<std::pair<std::string, std::string>>;

constexpr const char* kNoFigure = "–";

/// Each swept key by its last part: "row_group_size=48 read_threads=4".
std::string LayoutName(const Case& measured);
/// The workload, or else what it asks: "2,000 samples/s of 80 B".
std::string DemandName(const Case& measured);

/// Of evaluation, layout and backend, those that vary in the report.
Cells PlaceCells(const Assessment& assessment, const Outcome& outcome);
/// The same as a phrase, with the reader in front if asked for.
std::string PlaceName(const Assessment& assessment, const Outcome& outcome,
                      bool with_reader = false);

/// Columns of figures are aligned right, and those that have nothing to show are left out.
Document::Table TableOf(const std::vector<Cells>& rows);

}  // namespace pqfeed
