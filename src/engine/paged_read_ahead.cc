#include "engine/paged_read_ahead.h"

#include <algorithm>
#include <deque>
#include <list>
#include <numeric>

#include "base/checked.h"
#include "engine/page_load.h"

namespace pqfeed {
namespace {

class PagedReadAhead final : public ReadAhead {
 public:
  PagedReadAhead(PagedState& state, JobQueue& queue, size_t workers, NextIds next)
      : state_(state),
        catalog_(state.catalog),
        queue_(queue),
        workers_(workers),
        planner_(catalog_, std::move(next)),
        planning_bytes_(4 * state.pages.group_bytes()) {}

  ~PagedReadAhead() override {
    std::ranges::for_each(scans_, &PlannedScan::Leave);
    if (released_bytes_ > kTaskBytes) {
      catalog_.store().ReleaseMappedPages();
    }
  }

 private:
  struct PlannedScan : Scan {
    void Leave() {
      --pages->scans;
      pages->read_through -= whole ? 1 : 0;
      pages->provided_for -= provided_for ? 1 : 0;
    }

    std::shared_ptr<GroupPages> pages;
    bool provided_for = false;
    /// The rows before these have had their pages dropped, and have been given to spare workers.
    uint64_t released = 0;
    uint64_t decoded = 0;
  };
  struct Request : PlannedRead {
    std::shared_ptr<IoScheduler::Request> shared;
  };

  void Advance(const Progress& progress) override {
    position_ = progress.position;
    launched_ = position_ + progress.under_way;
    limits_ = state_.limits();
    reading_ = state_.ReadingFor(limits_, /*forwards=*/true);
    const StorageCosts& costs = reading_.costs;
    const uint64_t window = std::min(costs.cached ? UINT64_MAX : limits_.fetched_bytes / 2,
                                     std::max({costs.read_ahead_bytes / limits_.streams,
                                               2 * costs.request_bytes, DecodingDistance()}));
    uint64_t horizon = UINT64_MAX;
    try {
      Release(progress);
      while (
          (planned_bytes_ < window + FirstBytes() || planned_end_ <= position_ + progress.reach) &&
          MayHoldMore() && PlanMore()) {
        Release(progress);
      }
      Start(window);
      DecodeAhead();
      const uint64_t frontier = waiting_.empty() ? planned_end_ : waiting_.front().first_use;
      horizon = kFirstPriority + std::max(position_ + 1, frontier) - 1;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a fill meets it too, and
                                       // says where
    }
    if (std::exchange(horizon_, horizon) != horizon) {
      queue_.SetHorizon(horizon);
    }
  }

  uint64_t FirstBytes() const { return scans_.empty() ? 0 : scans_.front().bytes; }
  bool MayHoldMore() const {
    return scans_.size() * state_.pages.group_bytes() <= limits_.table_bytes / 2;
  }
  uint64_t CostOf(const Scan& scan) const { return scan.bytes + planning_bytes_; }
  size_t FileOf(const Scan& scan) const { return catalog_.groups()[scan.group].file; }

  /// Drops the pages that end by row `end`, from those that the scan has not released. After the
  /// scan's last row, `next` is the row that is read next in the group, if any.
  void DropPages(PlannedScan& scan, uint64_t end, bool is_over, std::optional<uint64_t> next) {
    for (ChunkPages& chunk : scan.pages->chunks) {
      std::unique_lock lock(chunk.mutex);
      const PagePlace* first = chunk.table.Find(is_over ? scan.first : scan.released);
      const PagePlace* last = chunk.table.Find(end);
      const auto pages = static_cast<uint32_t>(chunk.table.pages().size());
      const bool keeps_last =
          last != nullptr && (!is_over || last->first_row == end ||
                              (next && *next - last->first_row < last->end_row - last->first_row));
      const uint32_t begin = first == nullptr ? pages : first->number;
      const uint32_t stop = last == nullptr ? pages : last->number + (keeps_last ? 0 : 1);
      lock.unlock();
      if (begin < stop) {
        state_.pages.Drop(chunk, ChunkInput::kFirstPage + begin, ChunkInput::kFirstPage + stop);
      }
      if (is_over && !next) {
        state_.pages.Drop(chunk, ChunkInput::kDictionary, ChunkInput::kFirstPage);
      }
    }
    scan.released = end;
  }

  void Retire() {
    PlannedScan scan = std::move(scans_.front());
    scans_.pop_front();
    planned_bytes_ -= CostOf(scan);
    released_bytes_ += scan.bytes;
    scan.Leave();
    if (state_.keeps_pages) {
      return;
    }
    const RowGroup& group = catalog_.groups()[scan.group];
    const Scan* after = scans_.empty() ? planner_.Peek() : &scans_.front();
    std::optional<uint64_t> next;
    if (after == nullptr ? scan.end < group.rows : after->group == scan.group) {
      next = after == nullptr ? scan.end : after->first;
    }
    // Where chunks are small, finding their pages again costs next to nothing.
    const bool is_small = group.stored_bytes < catalog_.fields().size() * 256 * kKiB;
    if (!scan.whole || !is_small || !state_.pages.Forget(scan.group, scan.pages)) {
      DropPages(scan, scan.end, true, next);
    }
  }

  bool IsSpent(const Request& request) const {
    if (request.end_of_use <= position_) {
      return true;
    }
    const PlannedScan& scan = scans_.front();
    if (!request.field || request.scan_position != scan.position || scan.released == scan.first) {
      return false;
    }
    ChunkPages& chunk = scan.pages->chunks[*request.field];
    const std::lock_guard lock(chunk.mutex);
    return request.shared->range.end <= chunk.table.SpentBefore(scan.released);
  }

  void Release(const Progress& progress) {
    while (!scans_.empty() && scans_.front().end_position() <= position_) {
      Retire();
    }
    if (!scans_.empty() && scans_.front().position < position_ &&
        scans_.front().group == progress.next.group) {
      PlannedScan& scan = scans_.front();
      if (const uint64_t row = std::min(progress.next.row, scan.end); row > scan.released) {
        state_.keeps_pages ? void(scan.released = row) : DropPages(scan, row, false, row);
      }
    }
    while (!waiting_.empty() && waiting_.front().end_of_use <= position_) {
      waiting_.pop_front();
    }
    started_.remove_if([&](const Request& request) { return IsSpent(request); });
  }

  /// Plans scans of one file, enough for some requests. False if there are no more.
  bool PlanMore() {
    const StorageCosts& costs = reading_.costs;
    std::vector<Scan> to_read;
    std::optional<size_t> file;
    for (uint64_t bytes = 0; bytes < 2 * costs.request_bytes;) {
      const Scan* next = planner_.Peek();
      if (next == nullptr || file.value_or(FileOf(*next)) != FileOf(*next) || !MayHoldMore()) {
        break;
      }
      file = FileOf(*next);
      // A few rows are better read by their task, which knows their pages.
      const bool provided_for = next->whole || next->bytes >= costs.request_bytes;
      const uint64_t middle = std::midpoint(next->first, next->end);
      const bool is_begun =
          *file == begun_file_ && begun_.Holds({state_.OffsetOf(next->group, middle),
                                                state_.OffsetOf(next->group, middle)});
      if (provided_for &&
          (!costs.cached || is_begun ||
           !state_.LooksCached(*catalog_.handles().Get(*file), next->group, middle))) {
        to_read.push_back(*next);
      }
      std::shared_ptr<GroupPages> pages = state_.pages.Group(next->group);
      const Scan scan = planner_.Take();
      ++pages->scans;
      pages->read_through += scan.whole ? 1 : 0;
      pages->provided_for += provided_for ? 1 : 0;
      scans_.push_back({scan, std::move(pages), provided_for, scan.first, scan.first});
      planned_end_ = scan.end_position();
      planned_bytes_ += CostOf(scan);
      bytes += CostOf(scan);
    }
    if (!to_read.empty()) {
      AddRequests(*file, PlanReads(catalog_, to_read, planner_.Peek(), costs));
    }
    return file.has_value();
  }

  void AddRequests(size_t file, const std::vector<PlannedRead>& reads) {
    IoScheduler::Requests shared;
    for (const PlannedRead& read : reads) {
      state_.reads.Plan(file, read.range, shared);
      for (auto& request : std::exchange(shared, {})) {
        waiting_.push_back({read, std::move(request)});
      }
    }
    if (!reads.empty()) {
      begun_file_ = file;
      begun_ =
          std::ranges::max(reads, {}, [](const PlannedRead& read) { return read.range.end; }).range;
    }
  }

  void Start(uint64_t window) {
    const uint64_t room = reading_.costs.cached ? UINT64_MAX : limits_.fetched_bytes;
    uint64_t held = 0;
    uint64_t ahead = 0;
    const auto count = [&](const Request& request) {
      held += request.shared->range.size();
      ahead += request.first_use > position_ ? request.shared->range.size() : 0;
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
        state_.reads.Start(request.shared);
      }
      started_.push_back(request);
    }
  }

  /// How far ahead pages are decompressed, in stored bytes, for every worker to have one to do.
  uint64_t DecodingDistance() const {
    return workers_ == 1 || state_.keeps_pages
               ? 0
               : std::min(2 * workers_ * PageBytes(), limits_.decoded_bytes);
  }
  uint64_t PageBytes() const {
    const DatasetInfo& dataset = catalog_.info();
    const uint64_t seen = state_.largest_page;
    return seen > 0 ? seen
                    : std::max(dataset.page_bytes, dataset.dictionary_bytes) /
                          std::max<size_t>(catalog_.fields().size(), 1);
  }

  /// One compressed page often holds the rows of many batches, which would all wait for it.
  void DecodeAhead() {
    uint64_t distance = DecodingDistance();
    for (auto scan = scans_.begin(); scan != scans_.end() && distance > 0; ++scan) {
      const uint64_t rows = scan->end - scan->first;
      const auto row_at = [&](uint64_t position) {
        return scan->first +
               Share(rows,
                     std::clamp(position, scan->position, scan->end_position()) - scan->position,
                     scan->samples);
      };
      const uint64_t from = row_at(position_);
      const uint64_t bytes = Share(scan->bytes, scan->end - from, rows);
      const uint64_t end =
          bytes <= distance ? scan->end : from + Share(rows, distance, scan->bytes);
      distance -= std::min(distance, bytes);
      if (const uint64_t begin = std::max(scan->decoded, row_at(launched_));
          begin < end && scan->provided_for) {
        DecodeAhead(*scan, begin, end);
        scan->decoded = end;
      }
    }
  }

  void DecodeAhead(const PlannedScan& scan, uint64_t begin, uint64_t end) {
    // Less is not worth waking a thread for.
    constexpr uint64_t kSmallestLoad = 128 * kKiB;
    const uint64_t group_rows = catalog_.groups()[scan.group].rows;
    for (size_t field = 0; field < catalog_.fields().size(); ++field) {
      const Chunk chunk = catalog_.chunk(scan.group, field);
      if (!chunk.compressed() || chunk.uncompressed_bytes < kSmallestLoad) {
        continue;
      }
      const uint64_t step = std::max<uint64_t>(
          Share(group_rows, std::min(std::max(PageBytes(), kSmallestLoad), chunk.bytes),
                chunk.bytes),
          1);
      for (uint64_t row = scan.first + RoundUp(begin - scan.first, step); row < end; row += step) {
        const uint64_t position =
            scan.position + Share(scan.samples, row - scan.first, scan.end - scan.first);
        const RowRun run{scan.group, row, std::min(step, scan.end - row)};
        const uint64_t end_position =
            scan.position + Share(scan.samples, run.end() - scan.first, scan.end - scan.first);
        StartPageLoad(state_, queue_,
                      {.run = run,
                       .field = field,
                       .reading = reading_,
                       .priority = kFirstPriority + position,
                       .is_wanted = [this, end_position] { return end_position > launched_; }});
      }
    }
  }

  PagedState& state_;
  Catalog& catalog_;
  JobQueue& queue_;
  const size_t workers_;
  ScanPlanner planner_;
  /// What planning a scan counts as, so that tiny ones are not planned without end.
  const uint64_t planning_bytes_;
  PagedState::Limits limits_;
  Reading reading_;

  uint64_t position_ = 0;
  /// Fills see to the samples before this.
  std::atomic<uint64_t> launched_ = 0;
  uint64_t horizon_ = UINT64_MAX;
  std::deque<PlannedScan> scans_;
  uint64_t planned_end_ = 0;
  uint64_t planned_bytes_ = 0;
  uint64_t released_bytes_ = 0;
  /// The last request, which may make the start of the next scan look cached.
  size_t begun_file_ = SIZE_MAX;
  ByteRange begun_;
  /// In the order of their first use.
  std::deque<Request> waiting_;
  std::list<Request> started_;
};

}  // namespace

std::unique_ptr<ReadAhead> NewPagedReadAhead(PagedState& state, JobQueue& queue, size_t workers,
                                             NextIds next) {
  return std::make_unique<PagedReadAhead>(state, queue, workers, std::move(next));
}

}  // namespace pqfeed
