#pragma once

#include <string>

#include "evaluate/assessment.h"
#include "report/document.h"

namespace pqfeed {

// The sentences beside a report's tables. Each says only what holds for the results at hand.

/// Why each reader that has no GO has none.
Document::List ReaderReasons(const Assessment& assessment);
/// The readers and the marks that appear in the table of readers.
Document::List ReaderLegend(const Assessment& assessment);
/// What shows each capacity search's limit, and what the searches cannot show.
Document::List CapacityNotes(const Assessment& assessment);
/// What a plan's projection assumes.
std::string ProjectionNote(const Assessment& assessment);

}  // namespace pqfeed
