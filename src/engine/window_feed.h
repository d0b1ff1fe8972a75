#pragma once

#include <memory>

#include "engine/feed.h"
#include "plan/windows.h"

namespace pqfeed {

/// What a window takes for each of its rows.
uint64_t WindowBytesPerRow(const RowSource& source);
/// What these windows take beside the steps, where one is read while another is delivered.
uint64_t BytesOfWindows(const RowSource& source, const Order& order, const Windows& windows);

/// Reads windows forwards, and picks the steps from them. Throws kMemory if not even one is
/// admitted. Under Shuffle::kBlocks it admits the steps too, so that a refusal names the whole
/// need.
std::unique_ptr<Feed> NewWindowFeed(RowSource& source, const Order& order, JobQueue& queue,
                                    std::unique_ptr<Windows> windows, bool may_hold_two = true);

}  // namespace pqfeed
