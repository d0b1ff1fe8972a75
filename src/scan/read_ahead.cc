#include "scan/read_ahead.h"

#include <algorithm>
#include <deque>
#include <list>
#include <mutex>

#include "base/checked.h"
#include "scan/decode_queue.h"
#include "scan/plan.h"

namespace pqfeed {
namespace {

/// A position counts samples from the start of the first stretch.
class Scan final : public ReadAhead {
 public:
  Scan(ScanState& scan, WorkGate& gate, std::function<std::optional<IdRange>()> next)
      : scan_(scan), catalog_(scan.catalog), next_(std::move(next)), decoding_(scan, gate) {}

  ~Scan() override {
    for (const Rows& rows : planned_) {
      rows.tables->scans -= rows.whole ? 1 : 0;
    }
    catalog_.store().ReleaseMappedPages();
  }

  void Advance(uint64_t samples) override {
    const std::lock_guard lock(mutex_);
    position_ = std::max(position_, samples);
    const ScanState::Limits limits = scan_.limits();
    const StorageCosts costs = scan_.Costs();
    const uint64_t room = limits.fetched / limits.streams;
    const uint64_t window = std::min(
        room / 2, std::max(costs.read_ahead_bytes / limits.streams, 2 * costs.request_bytes));
    Release();
    try {
      // Rows in the batches are planned whatever the window, so that workers share their reads.
      while (planned_bytes_ < window + FirstBytes() ||
             planned_end_ < position_ + limits.batch_rows + 1) {
        // The tables that are held here cannot give way.
        if (table_bytes_ > limits.tables / limits.streams / 2 || !PlanMore(costs)) {
          break;
        }
        if (planned_.front().end_position() <= position_) {
          Release();
        }
      }
      Start(window, room);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Fetch meets it too, and says where
    }
    decoding_.Advance(position_);
  }

  bool CanDecodeAhead() const override { return decoding_.has_work(); }
  void DecodeAhead() override { decoding_.Work(); }

 private:
  /// Rows [first, end) of a group.
  struct Rows {
    size_t group = 0;
    uint64_t first = 0;
    uint64_t end = 0;
    uint64_t position = 0;
    /// Those that are not deleted.
    uint64_t samples = 0;
    bool whole = false;
    uint64_t bytes = 0;
    std::shared_ptr<GroupTables> tables;

    uint64_t end_position() const { return position + samples; }
  };
  /// Bytes that some rows need.
  struct Piece {
    ByteRange range;
    /// Those that hold rows, at an even pace as far as we know. The rest is needed at once.
    ByteRange paced;
    uint64_t position = 0;
    uint64_t end_position = 0;
    std::optional<size_t> field;
  };
  struct Request {
    std::shared_ptr<ByteCache::Block> block;
    uint64_t first_use = UINT64_MAX;
    uint64_t end_of_use = 0;
    /// Set if it lies inside one chunk, and so can go before the chunk's last row.
    std::optional<size_t> field;
    uint64_t group_position = 0;
  };

  uint64_t FirstBytes() const { return planned_.empty() ? 0 : planned_.front().bytes; }

  bool IsSpent(const Request& request) const {
    if (request.end_of_use <= position_) {
      return true;
    }
    const Rows& rows = planned_.front();
    if (!request.field || request.group_position != rows.position) {
      return false;
    }
    GroupTables::OfChunk& chunk = rows.tables->chunks[*request.field];
    const std::lock_guard lock(chunk.mutex);
    return request.block->range().end <=
           chunk.table.SpentBefore(rows.first + position_ - rows.position);
  }

  void Release() {
    for (; !planned_.empty() && planned_.front().end_position() <= position_;
         planned_.pop_front()) {
      const Rows& rows = planned_.front();
      planned_bytes_ -= rows.bytes;
      table_bytes_ -= rows.tables->cost();
      rows.tables->scans -= rows.whole ? 1 : 0;
      if (rows.end == catalog_.groups()[rows.group].rows) {
        scan_.Retire(rows.group, *rows.tables);
      }
    }
    for (; !waiting_.empty() && waiting_.front().end_of_use <= position_; waiting_.pop_front()) {
    }
    started_.remove_if([&](const Request& request) { return IsSpent(request); });
  }

  void Start(uint64_t window, uint64_t room) {
    uint64_t held = 0;
    uint64_t ahead = 0;
    const auto count = [&](const Request& request) {
      held += request.block->range().size();
      ahead += request.first_use > position_ ? request.block->range().size() : 0;
    };
    std::ranges::for_each(started_, count);
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Request& request = waiting_.front();
      if (IsSpent(request)) {
        continue;
      }
      count(request);
      if (request.first_use > position_ && (ahead > window || held > room)) {
        return;
      }
      if (held <= room) {
        request.block->Start();
      }
      started_.push_back(request);
    }
  }

  std::optional<Rows> NextRows() {
    while (stretch_.begin == stretch_.end) {
      const std::optional<IdRange> stretch = next_ ? next_() : std::nullopt;
      if (!stretch || stretch->begin > stretch->end || stretch->end > catalog_.info().rows) {
        next_ = nullptr;
        return std::nullopt;
      }
      stretch_ = *stretch;
    }
    const size_t index = catalog_.GroupOf(stretch_.begin);
    const RowGroup& group = catalog_.groups()[index];
    const uint64_t begin = stretch_.begin - group.first_id;
    const uint64_t end = std::min(stretch_.end - group.first_id, group.live_rows);
    Rows rows{index, begin == 0 ? 0 : catalog_.FindLive(group, begin),
              catalog_.FindLive(group, end), planned_end_, end - begin};
    rows.whole = rows.end - rows.first == group.rows;
    rows.bytes = StoredBytes(catalog_, {index, rows.first, rows.end - rows.first}) +
                 kBytesPerChunk * catalog_.fields().size();
    return rows;
  }

  void AddPieces(const Rows& rows, std::vector<Piece>& pieces) const {
    const uint64_t group_rows = catalog_.groups()[rows.group].rows;
    for (size_t field = 0; field < catalog_.fields().size(); ++field) {
      const Chunk chunk = catalog_.chunk(rows.group, field);
      const uint64_t dictionary = std::min(chunk.dictionary_bytes, chunk.bytes);
      const auto offset = [&](uint64_t row) {
        return chunk.offset + dictionary + Share(chunk.bytes - dictionary, row, group_rows);
      };
      const ByteRange paced{offset(rows.first), offset(rows.end)};
      const auto add = [&](ByteRange range, std::optional<size_t> of) {
        if (range.size() > 0) {
          pieces.push_back({range, of ? paced : ByteRange{range.end, range.end}, rows.position,
                            rows.end_position(), of});
        }
      };
      add({rows.first == 0 ? chunk.offset : paced.begin, paced.end}, field);
      if (rows.tables->chunks[field].table.counts_levels()) {
        add({chunk.index_offset, chunk.index_offset + chunk.index_bytes}, std::nullopt);
      }
    }
  }

  /// Plans row groups of one file, enough for some requests. False if there are no more.
  bool PlanMore(const StorageCosts& costs) {
    std::vector<Piece> pieces;
    std::optional<size_t> file;
    for (uint64_t bytes = 0; bytes < 2 * costs.request_bytes;) {
      std::optional<Rows> rows = NextRows();
      if (!rows || file.value_or(FileOf(*rows)) != FileOf(*rows)) {
        break;
      }
      file = FileOf(*rows);
      rows->tables = scan_.TablesOf(rows->group);
      // A few rows are better read by their task, which knows their pages.
      if ((rows->whole || rows->bytes >= costs.request_bytes) &&
          !(costs.cached && rows->group != begun_group_ &&
            scan_.LooksCached(*catalog_.handles().Get(*file), rows->group,
                              (rows->first + rows->end) / 2))) {
        AddPieces(*rows, pieces);
      }
      if (rows->whole) {
        ++rows->tables->scans;
        decoding_.Add(rows->group, rows->position, rows->tables);
      }
      stretch_.begin += rows->samples;
      planned_end_ = rows->end_position();
      planned_bytes_ += rows->bytes;
      table_bytes_ += rows->tables->cost();
      bytes += rows->bytes;
      planned_.push_back(std::move(*rows));
    }
    if (!pieces.empty()) {
      AddRequests(*file, pieces, costs);
    }
    return file.has_value();
  }

  /// Fills up the last request from the stretch's next groups. Were a huge page of the system's
  /// cache loaded in two parts, it would be left as small pages.
  void AddStartOfNextGroups(size_t file, ByteRange rest, std::vector<ByteRange>& ranges) {
    const auto groups = catalog_.groups();
    for (size_t next = planned_.back().group + 1;
         next < groups.size() && groups[next].file == file &&
         groups[next].first_id >= stretch_.begin &&
         groups[next].first_id + groups[next].live_rows <= stretch_.end;
         ++next) {
      const size_t before = ranges.size();
      for (const ByteRange& chunk : ChunkRanges(catalog_, next)) {
        if (chunk.begin >= rest.begin && chunk.begin < rest.end) {
          ranges.push_back({chunk.begin, std::min(chunk.end, rest.end)});
        }
      }
      if (ranges.size() == before) {
        return;
      }
      begun_group_ = next;
    }
  }

  void AddRequests(size_t file, std::vector<Piece>& pieces, const StorageCosts& costs) {
    std::ranges::sort(pieces, {}, [](const Piece& piece) { return piece.range.begin; });
    std::vector<ByteRange> ranges(pieces.size());
    std::ranges::transform(pieces, ranges.begin(), &Piece::range);
    if (costs.cached) {
      const uint64_t end = std::ranges::max(pieces, {}, [](auto& it) {
                             return it.field ? it.range.end : 0;
                           }).range.end;
      AddStartOfNextGroups(file, {end, RoundUp(end, costs.request_bytes)}, ranges);
    }
    ByteCache::Blocks blocks;
    for (const ByteRange& range : PlanRequests(std::move(ranges), costs, scan_.FileBytes(file))) {
      scan_.bytes.Cover(file, range, blocks);
    }
    std::vector<Request> requests;
    auto first = pieces.begin();
    for (const auto& block : blocks) {
      const ByteRange range = block->range();
      first =
          std::find_if(first, pieces.end(), [&](auto& it) { return it.range.end > range.begin; });
      Request request{block};
      for (auto piece = first; piece != pieces.end() && piece->range.begin < range.end; ++piece) {
        const uint64_t passed = std::clamp(range.begin, piece->paced.begin, piece->paced.end);
        request.first_use =
            std::min(request.first_use,
                     piece->position + Share(piece->end_position - piece->position,
                                             passed - piece->paced.begin, piece->paced.size() + 1));
        request.end_of_use = std::max(request.end_of_use, piece->end_position);
        request.field = piece == first ? piece->field : std::nullopt;
        request.group_position = piece->position;
      }
      if (request.end_of_use > 0) {
        requests.push_back(std::move(request));
      }
    }
    std::ranges::stable_sort(requests, {}, &Request::first_use);
    waiting_.insert(waiting_.end(), requests.begin(), requests.end());
  }

  size_t FileOf(const Rows& rows) const { return catalog_.groups()[rows.group].file; }

  /// What planning a chunk costs, so that tiny row groups are not planned without end.
  static constexpr uint64_t kBytesPerChunk = 2048;

  ScanState& scan_;
  Catalog& catalog_;
  std::mutex mutex_;
  std::function<std::optional<IdRange>()> next_;
  /// What is left to plan of the latest.
  IdRange stretch_;
  /// Its start has been asked for, so it may look cached when it is not.
  std::optional<size_t> begun_group_;
  uint64_t position_ = 0;
  std::deque<Rows> planned_;
  uint64_t planned_end_ = 0;
  uint64_t planned_bytes_ = 0;
  uint64_t table_bytes_ = 0;
  /// In the order of their first use.
  std::deque<Request> waiting_;
  std::list<Request> started_;
  DecodeQueue decoding_;
};

}  // namespace

std::unique_ptr<ReadAhead> ReadAheadOf(ScanState& scan, WorkGate& gate,
                                       std::function<std::optional<IdRange>()> next) {
  return std::make_unique<Scan>(scan, gate, std::move(next));
}

}  // namespace pqfeed
