#pragma once

#include "evaluate/assessment.h"
#include "report/document.h"

namespace pqfeed {

/// What the results cannot show; host, storage, data, verification and versions; and the commands.
Document::Blocks Method(const Assessment& assessment);

}  // namespace pqfeed
