#pragma once

#include <string>

#include "evaluate/assessment.h"
#include "report/document.h"

namespace pqfeed {

// The top of a report, which a terminal shows too.

/// One short question.
std::string TitleOf(const Assessment& assessment);
/// The question in full, its answer and the cause; with no demand, what was delivered.
Document::Blocks Opening(const Assessment& assessment);
/// After a sweep: the best layouts, what they gain, and how to get one.
Document::Blocks LayoutNotes(const Assessment& assessment);
/// What is unfinished, and the runs' warnings.
Document::List Cautions(const Assessment& assessment);

}  // namespace pqfeed
