#include <algorithm>
#include <map>

#include "base/checked.h"
#include "base/units.h"
#include "baselines/raw_blocks.h"
#include "baselines/raw_stream.h"
#include "baselines/readers.h"
#include "engine/dataset_reader.h"

namespace pqfeed {
namespace {

/// The storage's ceiling: fetches each sample's share of its row group, and decodes nothing.
/// Its batches have no buffers, since filling one costs as much as all that `paged` does to a
/// tensor.
class RawReader final : public DatasetReader {
 public:
  RawReader(std::shared_ptr<Catalog> catalog, const ReaderOptions& options,
            std::shared_ptr<MemoryBudget> budget)
      : DatasetReader(std::move(catalog), options, std::move(budget)),
        costs_(catalog_->store().costs()),
        blocks_(*catalog_, costs_.gap_bytes),
        pool_(budget_) {
    for (const RowGroup& group : catalog_->groups()) {
      if (group.live_rows != group.rows) {
        Fail(ErrorKind::kUnsupported, dataset().files[group.file].path,
             " has deleted rows, which the raw reader cannot pass over; use the paged reader");
      }
    }
    needs_.per_task = BufferPool::ChargeFor(
        costs_.cached ? kCopyBytes : std::max(costs_.request_bytes, kSmallestAlignedBuffer));
    budget_->SetReclaimer([this] { return pool_.FreeOne(); });
  }

  ~RawReader() override { budget_->SetReclaimer(nullptr); }

  bool blocks() const override { return true; }
  std::unique_ptr<Fill> NewFill(JobQueue& queue) override {
    return std::make_unique<RawFill>(*this, queue);
  }
  std::unique_ptr<ReadAhead> NewReadAhead(JobQueue& /*queue*/, size_t /*workers*/,
                                          const NextIds& next) override {
    return std::make_unique<Ahead>(*this, std::make_shared<RawStream>(*catalog_, pool_, next));
  }

  void DropCachedData() override { blocks_.Forget(); }

 private:
  static constexpr uint64_t kLeastTaskBytes = 2 * kMiB;
  /// What is copied from the system's cache at a time, to where the processor's cache holds it.
  static constexpr uint64_t kCopyBytes = 256 * kKiB;

  class Ahead final : public ReadAhead {
   public:
    Ahead(RawReader& reader, std::shared_ptr<RawStream> stream)
        : reader_(reader), stream_(std::move(stream)) {
      const std::lock_guard lock(reader_.streams_mutex_);
      reader_.streams_.push_back(stream_);
    }
    ~Ahead() override {
      const std::lock_guard lock(reader_.streams_mutex_);
      std::erase(reader_.streams_, stream_);
    }

   private:
    void Advance(const Progress& progress) override {
      stream_->Advance(progress.position, progress.reach, reader_.ahead_bytes_);
    }

    RawReader& reader_;
    std::shared_ptr<RawStream> stream_;
  };

  struct Piece {
    size_t file = 0;
    ByteRange range;
  };

  class RawFill final : public DatasetFill {
   public:
    RawFill(RawReader& reader, JobQueue& queue) : DatasetFill(reader, queue), reader_(reader) {}

   private:
    void Plan() override {
      const DatasetInfo& dataset = catalog_.info();
      const uint64_t row_cost = dataset.stored_bytes / (dataset.rows + 1) + 1 +
                                (request_.forwards ? 0 : reader_.costs_.gap_bytes);
      FindRuns(catalog_, request_.ids, plan_.runs);
      PlanByRows(
          plan_,
          std::max(CeilDiv(request_.rows, request_.workers), CeilDiv(kLeastTaskBytes, row_cost)),
          0);
      turns_.resize(std::max(turns_.size(), plan_.tasks.size()));
    }

    /// Each task that the budget has room for gets a grant of one.
    bool Run(size_t task, Pass /*pass*/) override {
      return RunWithGrant(task, turns_[task], {1}, [&] {
        reader_.Fetch(plan_.RunsOf(plan_.tasks[task]), request_.forwards);
      });
    }

    RawReader& reader_;
    std::deque<Grants::Grant> turns_;
  };

  Grants::Amount Adapt(const Load& load) override {
    // A stream may overshoot by one request.
    const uint64_t for_workers = (load.workers + load.streams) * needs_.per_task;
    const uint64_t spare = load.spare_bytes - std::min(load.spare_bytes, for_workers);

    ahead_bytes_ = costs_.cached ? costs_.read_ahead_bytes
                                 : std::min(costs_.read_ahead_bytes, spare / 2 / load.streams);
    const uint64_t left = spare - (costs_.cached ? 0 : ahead_bytes_ * load.streams);
    // Half, since the pool rounds sizes up.
    task_bytes_ = std::max(costs_.request_bytes,
                           std::min(2 * costs_.read_ahead_bytes, left / load.workers / 2));
    pool_.SetIdleLimit(ahead_bytes_ * load.streams + for_workers + load.workers * task_bytes_);
    dataset_fits_ = dataset().stored_bytes <= load.spare_bytes;
    return {load.workers, UINT64_MAX};  // see RawFill::Run
  }

  /// Waits for what was read ahead, and returns how many of the run's first rows that is.
  uint64_t AwaitStreams(const RowRun& run) {
    std::unique_lock lock(streams_mutex_);
    const std::vector<std::shared_ptr<RawStream>> streams = streams_;
    lock.unlock();
    const uint64_t first = catalog_->groups()[run.group].first_id + run.first;
    uint64_t rows = 0;
    for (const auto& stream : streams) {
      for (uint64_t more = 1; more > 0 && rows < run.rows; rows += more) {
        more = stream->Await({first + rows, first + run.rows});
      }
    }
    return rows;
  }

  void Fetch(std::span<const RowRun> wanted, bool forwards) {
    const auto fetch = [&](std::span<const RowRun> runs) { FetchRuns(runs, forwards); };
    if (!forwards && dataset_fits_ && blocks_.has_neighbours()) {
      blocks_.Fetch(wanted, fetch);
    } else {
      fetch(wanted);
    }
  }

  void FetchRuns(std::span<const RowRun> runs, bool forwards) {
    std::map<size_t, std::vector<ByteRange>> by_file;
    bool read_ahead = forwards;
    for (RowRun run : runs) {
      std::vector<ByteRange>& ranges = by_file[catalog_->groups()[run.group].file];
      const uint64_t ahead = forwards ? AwaitStreams(run) : 0;
      read_ahead = read_ahead && ahead == run.rows;
      if (!costs_.cached) {
        run = {run.group, run.first + ahead, run.rows - ahead};
      }
      if (run.rows > 0) {
        std::ranges::copy(ShareOfChunks(*catalog_, run), std::back_inserter(ranges));
      }
    }
    std::vector<Piece> pieces;
    for (auto& [file, ranges] : by_file) {
      // From the system's cache, a gap is never cheaper to copy than to skip.
      for (const ByteRange& range :
           costs_.cached ? MergeRanges(std::move(ranges), 0)
                         : PlanRequests(std::move(ranges), costs_, dataset().files[file].bytes)) {
        pieces.push_back({file, range});
      }
    }
    if (costs_.cached) {
      CopyFromCache(pieces, /*prefetch=*/!read_ahead);
    } else if (!pieces.empty()) {
      ReadAllAtOnce(pieces);
    }
    for (const auto& [file, ranges] : by_file) {
      catalog_->handles().Get(file)->CheckUnchanged();
    }
  }

  void CopyFromCache(std::span<const Piece> pieces, bool prefetch) {
    std::vector<std::unique_ptr<PendingRead>> prefetches;
    for (const auto& [index, range] : pieces.first(prefetch ? pieces.size() : 0)) {
      std::shared_ptr<File> file = catalog_->handles().Get(index);
      prefetches.push_back(file->Prefetch(range.begin, range.size()));
      if (prefetches.back()) {
        prefetches.back()->HoldUntilDone(std::move(file));
      }
    }
    const SharedMemory room = pool_.Take(kCopyBytes);
    for (size_t i = 0; i < pieces.size(); ++i) {
      // A read that overtook it would bring the range in as small pages.
      if (prefetch && prefetches[i]) {
        prefetches[i]->Wait();
      }
      const auto [index, range] = pieces[i];
      const std::shared_ptr<File> file = catalog_->handles().Get(index);
      for (uint64_t offset = range.begin; offset < range.end; offset += kCopyBytes) {
        const auto out = room.bytes.first(std::min(kCopyBytes, range.end - offset));
        // For less, a mapping costs more than it saves.
        range.size() < kCopyBytes ? file->ReadAt(offset, out) : file->Copy(offset, out);
      }
    }
  }

  void ReadAllAtOnce(std::span<const Piece> pieces) {
    uint64_t wanted = 0;
    for (const Piece& piece : pieces) {
      wanted += RoundUp(piece.range.size(), costs_.alignment);
    }
    const SharedMemory buffer =
        pool_.Take(std::max(std::min<uint64_t>(wanted, task_bytes_), kSmallestAlignedBuffer),
                   costs_.wants_huge_pages);
    const std::span<std::byte> room = buffer.bytes;
    std::vector<std::unique_ptr<PendingRead>> reads;
    const auto wait_for_all = [&] {
      std::ranges::for_each(reads, &PendingRead::Wait);
      reads.clear();
    };
    uint64_t used = 0;
    for (const auto& [index, range] : pieces) {
      if (used + range.size() > room.size()) {
        wait_for_all();
        used = 0;
      }
      std::shared_ptr<File> file = catalog_->handles().Get(index);
      reads.push_back(file->StartRead(range.begin, room.subspan(used, range.size())));
      reads.back()->HoldUntilDone(std::move(file));
      used += RoundUp(range.size(), costs_.alignment);
    }
    wait_for_all();
  }

  const StorageCosts costs_;
  RawBlocks blocks_;
  BufferPool pool_;
  std::atomic<uint64_t> ahead_bytes_ = 0;
  /// The most that one task has in flight.
  std::atomic<uint64_t> task_bytes_ = 0;
  std::atomic<bool> dataset_fits_ = false;
  std::mutex streams_mutex_;
  std::vector<std::shared_ptr<RawStream>> streams_;
};

}  // namespace

std::shared_ptr<RowSource> MakeRawReader(std::shared_ptr<Catalog> catalog,
                                         const ReaderOptions& options,
                                         std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<RawReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
