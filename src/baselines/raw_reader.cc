#include <algorithm>

#include "base/checked.h"
#include "base/units.h"
#include "baselines/raw_stream.h"
#include "baselines/readers.h"
#include "scan/reader_base.h"

namespace pqfeed {
namespace {

/// The storage's ceiling: fetches each sample's share of its row group, and decodes nothing.
class RawReader final : public ReaderBase {
 public:
  RawReader(std::unique_ptr<Catalog> catalog, const ReaderOptions& options,
            std::shared_ptr<MemoryBudget> budget)
      : ReaderBase(std::move(catalog), options, std::move(budget)),
        costs_(catalog_->store().costs()),
        row_pitch_(std::max(dataset().sample_bytes,
                            CeilDiv(dataset().stored_bytes, dataset().rows + 1) * 33 / 32)),
        pool_(budget_),
        arenas_(pool_) {
    if (!costs_.cached) {
      needs_.per_worker =
          BufferPool::ChargeFor(std::max(costs_.request_bytes, kSmallestAlignedBuffer));
    }
    budget_->SetReclaimer([this] { return pool_.FreeOne(); });
  }

  ~RawReader() override { budget_->SetReclaimer(nullptr); }

  std::unique_ptr<ReadAhead> StartReadAhead(const RawStream::NextStretch& next) override {
    return std::make_unique<Ahead>(*this, std::make_shared<RawStream>(*catalog_, arenas_, next));
  }

 private:
  /// Bounds the room that is set aside for aligning each task's part of the batch.
  static constexpr size_t kMostTasks = 256;
  static constexpr uint64_t kLeastTaskBytes = 2 * kMiB;
  /// Below this, a mapping costs more than it saves.
  static constexpr uint64_t kSmallestMappedCopy = 256 * kKiB;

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
    void Advance(uint64_t samples) override {
      stream_->Advance(samples, reader_.batch_rows_, reader_.ahead_bytes_);
    }

   private:
    RawReader& reader_;
    std::shared_ptr<RawStream> stream_;
  };

  struct Piece {
    size_t file = 0;
    ByteRange range;
  };

  uint64_t RoomStart(size_t row, size_t task) const {
    return RoundUp(row * row_pitch_, costs_.alignment) + task * 3 * costs_.alignment;
  }

  uint64_t BatchBytes(size_t rows) const override {
    CheckedMul(rows, row_pitch_);
    return std::max(kSmallestAlignedBuffer, RoomStart(rows, std::min(rows, kMostTasks)));
  }

  BatchPlan Cut(std::vector<RowRun> runs, Access access, size_t workers) const override {
    const size_t rows = runs.empty() ? 0 : runs.back().batch_row + runs.back().rows;
    const uint64_t row_cost = row_pitch_ + 1 + (access == Access::kRandom ? costs_.gap_bytes : 0);
    const uint64_t task_rows =
        std::max(CeilDiv(rows, std::min(workers, kMostTasks)), CeilDiv(kLeastTaskBytes, row_cost));
    return PlanByRows(runs, CutEvery(rows, task_rows), 0);
  }

  void Adapt(const Load& load) override {
    // A stream may overshoot by one request.
    const uint64_t for_workers = (load.workers + load.streams) * needs_.per_worker;
    const uint64_t spare = load.spare_bytes - std::min(load.spare_bytes, for_workers);
    const uint64_t for_arenas = costs_.wants_huge_pages ? ArenaPool::ShareOf(spare) : 0;
    arenas_.SetLimit(for_arenas);
    batch_rows_ = load.batch_rows;
    ahead_bytes_ = costs_.cached
                       ? costs_.read_ahead_bytes
                       : std::min(costs_.read_ahead_bytes, (spare - for_arenas) / load.streams);
    pool_.SetIdleLimit(ahead_bytes_ * load.streams + for_workers);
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

  void Run(BatchBuffers& batch, const Task& task, RouteTally&) override {
    const Slice rows = batch.plan().slices[task.part];
    const uint64_t start = RoomStart(rows.begin, task.part);
    const auto room = batch.opaque().subspan(start, RoomStart(rows.end, task.part + 1) - start);

    std::vector<Piece> pieces;
    std::vector<size_t> files;
    bool read_ahead = batch.access() == Access::kSequential;
    for (RowRun run : batch.plan().RunsOf(task)) {
      const size_t file = catalog_->groups()[run.group].file;
      files.push_back(file);
      const uint64_t ahead = batch.access() == Access::kSequential ? AwaitStreams(run) : 0;
      read_ahead = read_ahead && ahead == run.rows;
      if (!costs_.cached) {
        run = {run.group, run.first + ahead, run.rows - ahead};
      }
      if (run.rows > 0) {
        AddPieces(file, ShareOfChunks(*catalog_, run), room.size(), pieces);
      }
    }
    if (costs_.cached) {
      CopyFromCache(pieces, room, /*prefetch=*/!read_ahead && pieces.size() > 1);
    } else {
      ReadAllAtOnce(pieces, room);
    }
    std::ranges::sort(files);
    files.erase(std::ranges::unique(files).begin(), files.end());
    for (const size_t file : files) {
      catalog_->handles().Get(file)->CheckUnchanged();
    }
  }

  void AddPieces(size_t file, std::vector<ByteRange> ranges, uint64_t room,
                 std::vector<Piece>& pieces) const {
    if (!costs_.cached) {
      ranges = PlanRequests(std::move(ranges), costs_, dataset().files[file].bytes);
    }
    const uint64_t most = std::min(room, 16 * kMiB);
    for (const ByteRange& range : ranges) {
      for (uint64_t offset = range.begin; offset < range.end; offset += most) {
        pieces.push_back({file, {offset, std::min(range.end, offset + most)}});
      }
    }
  }

  void CopyFromCache(std::span<const Piece> pieces, std::span<std::byte> room, bool prefetch) {
    std::vector<std::unique_ptr<PendingRead>> prefetches;
    for (const Piece& piece : pieces.subspan(prefetch ? 1 : pieces.size())) {
      std::shared_ptr<File> file = catalog_->handles().Get(piece.file);
      if (auto read = file->Prefetch(piece.range.begin, piece.range.size())) {
        read->HoldUntilDone(std::move(file));
        prefetches.push_back(std::move(read));
      }
    }
    uint64_t used = 0;
    for (const auto& [index, range] : pieces) {
      used = used + range.size() > room.size() ? 0 : used;  // rows larger than average wrap around
      const std::shared_ptr<File> file = catalog_->handles().Get(index);
      const auto out = room.subspan(used, range.size());
      out.size() < kSmallestMappedCopy ? file->ReadAt(range.begin, out)
                                       : file->Copy(range.begin, out);
      used += range.size();
    }
  }

  void ReadAllAtOnce(std::span<const Piece> pieces, std::span<std::byte> room) {
    // Aligning short rows makes their requests far larger than their share of the batch.
    uint64_t wanted = 0;
    for (const Piece& piece : pieces) {
      wanted += RoundUp(piece.range.size(), costs_.alignment);
    }
    BufferPool::Lease larger;
    if (wanted > room.size() && room.size() < costs_.request_bytes) {
      larger = pool_.Take(std::max(std::min(wanted, costs_.request_bytes), kSmallestAlignedBuffer));
      room = larger.span();
    }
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
  const uint64_t row_pitch_;
  BufferPool pool_;
  ArenaPool arenas_;
  std::atomic<uint64_t> batch_rows_ = 0;
  std::atomic<uint64_t> ahead_bytes_ = 0;
  std::mutex streams_mutex_;
  std::vector<std::shared_ptr<RawStream>> streams_;
};

}  // namespace

std::shared_ptr<Reader> MakeRawReader(std::unique_ptr<Catalog> catalog,
                                      const ReaderOptions& options,
                                      std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<RawReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
