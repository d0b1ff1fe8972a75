#pragma once

#include <exception>
#include <functional>

#include "engine/chunk_task.h"

namespace pqfeed {

/// Loads the pages that hold a run of one field into the cache, as a job of the queue. The three
/// functions are optional. Nothing is loaded unless `is_wanted` when the job first runs.
struct PageLoad {
  RowRun run;
  size_t field = 0;
  Reading reading;
  uint64_t priority = 0;
  ChunkDecoder::Visit visit;
  std::function<bool()> is_wanted;
  std::function<void(std::exception_ptr)> done;
};

void StartPageLoad(PagedState& state, JobQueue& queue, PageLoad load);

}  // namespace pqfeed
