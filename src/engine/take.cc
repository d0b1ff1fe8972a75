// Reader::Read: a batch that the caller waits for, and helps to fill.

#include <algorithm>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/machine.h"
#include "engine/row_source.h"

namespace pqfeed {
namespace {

/// It is filled part by part, so that nothing but the batch grows with it.
class Take final : private Fill::Listener {
 public:
  Take(RowSource& source, const TakenIds& ids, size_t threads)
      : source_(source),
        ids_(ids),
        workers_(threads == 0 ? source.DefaultWorkers() : threads),
        queue_(source.blocks() ? workers_ : workers_ - 1, /*reserves=*/false),
        fill_(source.NewFill(queue_)) {}
  ~Take() { queue_.Stop(); }

  void Into(BatchBuilder& batch) {
    source_.PrepareToTake(workers_);
    const DatasetInfo& dataset = source_.dataset();
    const bool forwards = ids_.GoForwards(dataset);
    const uint64_t room = ids_.size() > 1 ? std::max(source_.FreeBytes() / 8, kMiB) : 0;
    const uint64_t run_bytes = 3 * sizeof(RowRun) + 3 * sizeof(uint64_t) * dataset.columns.size();
    const size_t most_ranges = std::clamp<uint64_t>(room / run_bytes, 1024, 1 << 20);
    // Forwards, a part's pages should stay from its sizes to its values. Otherwise the more rows a
    // part has, the more of them share a page.
    const uint64_t most_rows =
        forwards ? std::clamp<uint64_t>(
                       std::min(room, 4 * workers_ * kTaskBytes) / (dataset.sample_bytes + 1),
                       workers_, 1 << 22)
                 : UINT64_MAX;
    if (forwards) {
      under_way_ = most_rows;
      ahead_ = source_.NewReadAhead(queue_, workers_,
                                    [this, told = uint64_t{0}](std::vector<IdRange>& out) mutable {
                                      const bool more = told < ids_.size();
                                      told += more ? ids_.Append(told, UINT64_MAX, 4096, out) : 0;
                                      return more;
                                    });
      OnProgress(0, {});
    }
    do {
      ThrowIfCancelled();
      ranges_.clear();
      const Fill::Request request{.batch = &batch,
                                  .rows = ids_.Append(position_, most_rows, most_ranges, ranges_),
                                  .priority = ReadAhead::kFirstPriority + position_,
                                  .workers = workers_,
                                  .forwards = forwards};
      FillPart(request);
      position_ += request.rows;
    } while (position_ < ids_.size() && !PollForCancel());
    ThrowIfCancelled();
    batch.Seal();
    source_.CountDelivered(batch);
  }

 private:
  void FillPart(Fill::Request request) {
    request.ids = ranges_;
    ended_ = false;
    if (source_.blocks()) {
      queue_.Post(0, [this, request] { fill_->Start(request, *this); });
    } else {
      fill_->Start(request, *this);
    }
    queue_.WaitUntil(ended_, /*helps=*/!source_.blocks());
    if (error_) {
      std::rethrow_exception(error_);
    }
  }

  void OnProgress(uint64_t rows, RowPlace next) override {
    if (ahead_) {
      ahead_->Report({position_ + rows, next, under_way_, under_way_});
    }
  }

  void OnEnd(std::exception_ptr error) override {
    error_ = std::move(error);
    ended_ = true;
  }

  RowSource& source_;
  const TakenIds ids_;
  const size_t workers_;
  JobQueue queue_;
  const std::unique_ptr<Fill> fill_;
  std::unique_ptr<ReadAhead> ahead_;
  std::vector<IdRange> ranges_;
  uint64_t position_ = 0;
  uint64_t under_way_ = 0;
  std::exception_ptr error_;
  std::atomic<bool> ended_ = true;
};

BatchBuilder& Begun(Batch& batch, const RowSource& source, uint64_t rows) {
  auto* builder = dynamic_cast<BatchBuilder*>(&batch);
  if (builder == nullptr || &builder->format() != source.format().get()) {
    Fail(ErrorKind::kUsage, "the batch was made by another reader");
  }
  builder->Begin(rows);
  return *builder;
}

}  // namespace

size_t RowSource::DefaultWorkers() const {
  // Beyond these the memory bus is the limit, and those that wait for storage need no core.
  return std::clamp<size_t>(CoresForRank(), blocks() ? 8 : 1, 32);
}

void RowSource::Read(std::span<const uint64_t> ids, Batch& batch, size_t threads) {
  const std::span<uint64_t> own = Begun(batch, *this, ids.size()).RoomForIds();
  if (!ids.empty()) {
    std::memmove(own.data(), ids.data(), ids.size_bytes());  // they may be the batch's already
  }
  Take(*this, {own}, threads).Into(static_cast<BatchBuilder&>(batch));
}

void RowSource::ReadBorrowing(const TakenIds& ids, Batch& batch, size_t threads) {
  BatchBuilder& builder = Begun(batch, *this, ids.size());
  ids.list.empty() ? builder.id_ranges().push_back(ids.range) : builder.BorrowIds(ids.list);
  Take(*this, ids, threads).Into(builder);
}

}  // namespace pqfeed
