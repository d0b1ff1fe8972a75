#pragma once

#include <memory>

#include "engine/paged_state.h"
#include "engine/read_ahead.h"
#include "plan/scans.h"

namespace pqfeed {

/// Plans the reads of the ids that `next` gives, starts them in the order in which their rows come,
/// has spare workers decompress later pages, and frees each read and page after its last row. It
/// holds back the queue's tasks whose reads have not been started.
std::unique_ptr<ReadAhead> NewPagedReadAhead(PagedState& state, JobQueue& queue, size_t workers,
                                             NextIds next);

}  // namespace pqfeed
