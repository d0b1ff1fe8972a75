#pragma once

#include <memory>
#include <span>

#include "engine/dataset_reader.h"
#include "engine/paged_state.h"

namespace pqfeed {

/// `field_bytes` is as in RowCosts. All must outlive the result.
std::unique_ptr<Fill> NewPagedFill(DatasetReader& reader, PagedState& state,
                                   std::span<const uint64_t> field_bytes, JobQueue& queue);

}  // namespace pqfeed
