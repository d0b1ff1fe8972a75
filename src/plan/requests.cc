#include "plan/requests.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {

std::vector<ByteRange> ChunkRanges(const Contents& contents, size_t group) {
  std::vector<ByteRange> ranges;
  for (size_t field = 0; field < contents.fields().size(); ++field) {
    if (const Chunk chunk = contents.chunk(group, field); chunk.bytes > 0) {
      ranges.push_back({chunk.offset, chunk.end()});
    }
  }
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  return ranges;
}

std::vector<ByteRange> MergeRanges(std::vector<ByteRange> ranges, uint64_t gap) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  std::vector<ByteRange> merged;
  for (const ByteRange& range : ranges) {
    if (range.size() == 0) {
      continue;
    }
    if (!merged.empty() && range.begin <= merged.back().end + gap) {
      merged.back().end = std::max(merged.back().end, range.end);
    } else {
      merged.push_back(range);
    }
  }
  return merged;
}

std::vector<ByteRange> PlanRequests(std::vector<ByteRange> ranges, const StorageCosts& costs,
                                    uint64_t file_bytes) {
  std::erase_if(ranges, [](const ByteRange& range) { return range.size() == 0; });
  for (ByteRange& range : ranges) {
    range = {RoundDown(range.begin, costs.alignment),
             std::min(RoundUp(range.end, costs.alignment), file_bytes)};
  }
  std::vector<ByteRange> requests;
  for (ByteRange range : MergeRanges(std::move(ranges), costs.gap_bytes)) {
    while (range.size() > costs.request_bytes) {
      const uint64_t cut = RoundDown(range.begin, costs.request_bytes) + costs.request_bytes;
      requests.push_back({range.begin, cut});
      range.begin = cut;
    }
    requests.push_back(range);
  }
  return requests;
}

}  // namespace pqfeed
