#pragma once

#include <functional>
#include <memory>

#include "decode/block.h"
#include "engine/fill.h"
#include "plan/windows.h"

namespace pqfeed {

/// Fills batch Request::index from the block that `block_of` gives for its window.
std::unique_ptr<Fill> NewGatherFill(JobQueue& queue, Grants& grants, const Windows& windows,
                                    std::function<const Block&(uint64_t window)> block_of);

}  // namespace pqfeed
