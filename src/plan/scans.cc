#include "plan/scans.h"

#include <algorithm>

#include "base/checked.h"
#include "plan/requests.h"
#include "plan/runs.h"

namespace pqfeed {
namespace {

/// Bytes that a scan needs.
struct Piece {
  ByteRange range;
  /// Those that hold rows, at an even pace as far as we know. The rest is needed at once.
  ByteRange paced;
  const Scan* scan = nullptr;
  std::optional<size_t> field;
};

void AddPieces(const Contents& contents, const Scan& scan, std::vector<Piece>& pieces) {
  const RowGroup& group = contents.groups()[scan.group];
  for (size_t field = 0; field < contents.fields().size(); ++field) {
    const Chunk chunk = contents.chunk(scan.group, field);
    const uint64_t dictionary = std::min(chunk.dictionary_bytes, chunk.bytes);
    const auto offset = [&](uint64_t row) {
      return chunk.offset + dictionary + Share(chunk.bytes - dictionary, row, group.rows);
    };
    const ByteRange paced{offset(scan.first), offset(scan.end)};
    if (const ByteRange range{scan.first == 0 ? chunk.offset : paced.begin, paced.end};
        range.size() > 0) {
      pieces.push_back({range, paced, &scan, field});
    }
    if (chunk.index_bytes > 0 && DeclaredRowValues(chunk, group, contents.fields()[field],
                                                   contents.leaf(group.file, field)) == 0) {
      const uint64_t end = chunk.index_offset + chunk.index_bytes;
      pieces.push_back({{chunk.index_offset, end}, {end, end}, &scan});
    }
  }
}

/// Fills up the last request where the next scan goes on from there. Were a huge page of the
/// system's cache loaded in two parts, it would be left as small pages.
void FillUp(const Contents& contents, const Scan& last, const Scan& next, const StorageCosts& costs,
            std::vector<ByteRange>& ranges) {
  const uint32_t file = contents.groups()[last.group].file;
  if (!last.whole || !next.whole || contents.groups()[next.group].file != file) {
    return;
  }
  const std::vector<ByteRange> own = ChunkRanges(contents, last.group);
  const std::vector<ByteRange> following =
      MergeRanges(ChunkRanges(contents, next.group), costs.gap_bytes);
  if (!own.empty() && following.size() == 1 &&
      following[0].begin - own.back().end <= costs.gap_bytes) {
    const uint64_t end = own.back().end;
    ranges.push_back({end, RoundUp(end, costs.request_bytes)});
  }
}

}  // namespace

uint64_t LongestGap(const DatasetInfo& dataset) {
  const uint64_t stored_bytes = std::max<uint64_t>(dataset.stored_bytes, 1);
  return Share(dataset.rows, std::min(dataset.page_bytes, stored_bytes), stored_bytes) / 2;
}

ScanPlanner::ScanPlanner(const Contents& contents, NextIds next)
    : contents_(contents), next_(std::move(next)), longest_gap_(LongestGap(contents.info())) {}

IdRange* ScanPlanner::NextRange() {
  while (used_ == ranges_.size() || ranges_[used_].size() == 0) {
    if (used_ < ranges_.size()) {
      ++used_;
      continue;
    }
    ranges_.clear();
    used_ = 0;
    if (!next_(ranges_)) {
      return nullptr;
    }
  }
  return &ranges_[used_];
}

const Scan* ScanPlanner::Peek() {
  IdRange* range = peeked_ ? nullptr : NextRange();
  if (range != nullptr && range->begin < contents_.info().rows) {
    Scan scan{.group = contents_.GroupOf(range->begin), .position = position_};
    const RowGroup& group = contents_.groups()[scan.group];
    const uint64_t limit = group.first_id + group.live_rows;
    IdRange ids{range->begin, range->begin};
    // A sample that is listed twice begins its range one before the end of the last.
    for (; range != nullptr && range->begin < limit &&
           range->begin + 1 - ids.end <= longest_gap_ + 1 && range->begin >= ids.begin;
         range = NextRange()) {
      ids.end = std::min(range->end, limit);
      scan.samples += ids.end - std::exchange(range->begin, ids.end);
    }
    scan.first =
        ids.begin == group.first_id ? 0 : contents_.FindLive(group, ids.begin - group.first_id);
    scan.end = contents_.FindLive(group, ids.end - group.first_id);
    scan.bytes = StoredBytes(contents_, {scan.group, scan.first, scan.end - scan.first});
    scan.whole = scan.end - scan.first == group.rows;
    position_ = scan.end_position();
    peeked_ = scan;
  }
  return peeked_ ? &*peeked_ : nullptr;
}

std::vector<PlannedRead> PlanReads(const Contents& contents, std::span<const Scan> scans,
                                   const Scan* next, const StorageCosts& costs) {
  std::vector<Piece> pieces;
  for (const Scan& scan : scans) {
    AddPieces(contents, scan, pieces);
  }
  std::ranges::sort(pieces, {}, [](const Piece& piece) { return piece.range.begin; });
  std::vector<ByteRange> ranges(pieces.size());
  std::ranges::transform(pieces, ranges.begin(), &Piece::range);
  if (costs.cached && next != nullptr) {
    FillUp(contents, scans.back(), *next, costs, ranges);
  }
  const uint64_t file_bytes = contents.info().files[contents.groups()[scans[0].group].file].bytes;
  std::vector<PlannedRead> reads;
  auto first = pieces.begin();
  for (const ByteRange& range : PlanRequests(std::move(ranges), costs, file_bytes)) {
    first = std::find_if(first, pieces.end(),
                         [&](const Piece& piece) { return piece.range.end > range.begin; });
    PlannedRead read{range};
    for (auto piece = first; piece != pieces.end() && piece->range.begin < range.end; ++piece) {
      const Scan& scan = *piece->scan;
      const uint64_t passed =
          std::clamp(range.begin, piece->paced.begin, piece->paced.end) - piece->paced.begin;
      read.first_use = std::min(
          read.first_use, scan.position + Share(scan.samples, passed, piece->paced.size() + 1));
      read.end_of_use = std::max(read.end_of_use, scan.end_position());
      read.field = piece == first ? piece->field : std::nullopt;
      read.scan_position = scan.position;
    }
    if (read.end_of_use > 0) {
      reads.push_back(read);
    }
  }
  std::ranges::stable_sort(reads, {}, &PlannedRead::first_use);
  return reads;
}

}  // namespace pqfeed
