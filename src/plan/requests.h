#pragma once

#include <vector>

#include "base/storage_costs.h"
#include "catalog/contents.h"
#include "format/bytes.h"

namespace pqfeed {

/// The chosen columns' chunks in a row group, in file order.
std::vector<ByteRange> ChunkRanges(const Contents& contents, size_t group);

/// Sorts ranges, and joins those that overlap or lie at most `gap` apart.
std::vector<ByteRange> MergeRanges(std::vector<ByteRange> ranges, uint64_t gap);

/// Requests that cover these ranges of a file once: merged, aligned, and where they are longer than
/// the best request, cut at its multiples.
std::vector<ByteRange> PlanRequests(std::vector<ByteRange> ranges, const StorageCosts& costs,
                                    uint64_t file_bytes);

}  // namespace pqfeed
