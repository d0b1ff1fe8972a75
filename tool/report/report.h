#pragma once

#include <string>
#include <vector>

#include "common/outputs.h"
#include "evaluate/assessment.h"

namespace pqfeed {

/// report.md, report.html, the charts and results.csv in `folder`, and `with_json` results.json.
/// `markdown`, unless empty, holds the Markdown as well, with links that lead to `folder`. For a
/// plan it stands alone instead, with the results in a JSON of the same name, and `folder` may be
/// empty.
Files ReportFiles(const Assessment& assessment, const std::string& folder,
                  const std::string& markdown, bool with_json);

/// All the paths that those can have.
std::vector<std::string> ReportPaths(const std::string& folder, const std::string& markdown,
                                     bool for_plan);

/// The answer and the figures that decide it, for a terminal.
std::string RenderSummary(const Assessment& assessment);

}  // namespace pqfeed
