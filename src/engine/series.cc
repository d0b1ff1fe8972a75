#include "engine/series.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/clock.h"

namespace pqfeed {

class Series::Slot final : public Fill::Listener {
 public:
  explicit Slot(Series& series) : series_(series) {}

  void Begin(uint64_t room) {
    try {
      began_ns_ = NowNanoseconds();
      fill = fill ? std::move(fill) : series_.source_.NewFill();
      entry = series_.pool_->Take(room);
      request.batch = &entry->batch;
      request.batch->Begin(request.rows);
      series_.source_.Describe(request);
    } catch (...) {
      return OnEnd(std::current_exception());
    }
    fill->Start(request, *this);
  }

  std::unique_ptr<Fill> fill;
  std::unique_ptr<BatchPool::Entry> entry;
  Fill::Request request;

  /// Guarded by the series' mutex.
  struct State {
    uint64_t position = 0;
    uint64_t rows_done = 0;
    RowPlace next;
    uint64_t bytes = 0;
    /// Its job is still at it, and will see to what follows.
    bool attended = true;
    /// Otherwise, the batches up to this one are left over from that job.
    uint64_t job_end = 0;
    bool done = false;
    std::exception_ptr error;
  } state;

 private:
  bool MayGrow(uint64_t bytes) override {
    const Lock lock(series_.mutex_);
    if (bytes > series_.RoomFor(*this)) {
      series_.waiting_to_grow_.push_back(this);
      return false;
    }
    series_.counts_.bytes += bytes - std::exchange(state.bytes, bytes);
    return true;
  }

  void OnSamples(size_t samples, uint64_t nanoseconds) override {
    series_.source_.OnSamples(samples, nanoseconds);
  }

  void OnProgress(uint64_t rows, RowPlace next) override {
    Lock lock(series_.mutex_);
    if (rows > state.rows_done) {
      state.rows_done = rows;
      state.next = next;
    }
    if (rows < request.rows) {
      series_.Publish(lock);
    }
  }

  void OnEnd(std::exception_ptr error) override {
    try {
      if (!error) {
        request.batch->Seal();
        series_.source_.OnFilled(request, *fill, NowNanoseconds() - began_ns_);
      }
    } catch (...) {
      error = std::current_exception();
    }
    if (entry && (error || series_.shape_.consumer == Consumer::kNone)) {
      series_.pool_->Abandon(std::move(entry), /*whole=*/!error);
    }
    Series& series = series_;
    Lock lock(series.mutex_);
    state.done = true;
    state.error = std::move(error);
    if (!state.attended) {
      series.Post(lock, request.index + 1, state.job_end);
      series.Publish(lock);
    }
  }

  Series& series_;
  uint64_t began_ns_ = 0;
};

Series::Shape Series::ShapeFor(size_t workers, size_t depth, uint64_t bytes, uint64_t cost,
                               uint64_t spare_bytes) {
  // Waking a thread costs about as much as copying a twentieth of this.
  constexpr uint64_t kJobBytes = 512 * kKiB;
  constexpr uint64_t kMostBatchesPerJob = 64;
  const uint64_t most = depth + spare_bytes / 8 / (bytes + 1);
  // The more there are under way, the more of them wait for the same page.
  const uint64_t jobs =
      CeilDiv(std::max<size_t>(4 * workers - 4, 2), std::max<uint64_t>(cost / kTaskBytes, 1));
  const uint64_t per_job =
      std::max<uint64_t>(std::min({kJobBytes / (cost + 1), kMostBatchesPerJob, most / jobs}), 1);
  const size_t admitted = std::exchange(depth, std::clamp<uint64_t>(jobs * per_job, depth, most));
  return {.depth = depth,
          .bytes = depth * bytes + spare_bytes / 8,
          .kept = std::clamp<uint64_t>(kTaskBytes / (bytes + 1), admitted, depth),
          .batches_per_job = per_job,
          .workers = workers};
}

Series::Series(Source& source, JobQueue& queue, std::shared_ptr<BatchPool> pool)
    : source_(source), queue_(queue), pool_(std::move(pool)) {}

Series::~Series() = default;

void Series::Start(uint64_t count, const Shape& shape, std::unique_ptr<ReadAhead> ahead) {
  shape_ = shape;
  ahead_ = std::move(ahead);
  pool_->SetCapacity(shape.depth + (shape.consumer == Consumer::kNone ? 0 : 1), shape.bytes);
  while (slots_.size() < std::min<uint64_t>(shape.depth, count)) {
    slots_.push_back(std::make_unique<Slot>(*this));
  }
  counts_.all = count;
}

void Series::Stop() {
  ahead_.reset();
  for (const auto& slot : slots_) {
    if (slot->entry) {
      pool_->Abandon(std::move(slot->entry), /*whole=*/true);
    }
    if (slot->fill) {
      slot->fill->TakeStrings();
    }
  }
  counts_ = {};
  waiting_to_grow_.clear();
  abort_error_ = nullptr;
}

void Series::Allow(uint64_t end) {
  Lock lock(mutex_);
  if (end = std::min(end, counts_.all); end > counts_.allowed) {
    counts_.allowed = end;
    // Storage is set to work on a thread of the queue's, since that may have to open files.
    if (ahead_) {
      lock.unlock();
      return queue_.Post(0, [this] {
        Lock relock(mutex_);
        Publish(relock);
      });
    }
    Launch(lock);
  }
}

void Series::Abort(std::exception_ptr error) {
  Lock lock(mutex_);
  abort_error_ = std::move(error);
  lock.unlock();
  changed_.notify_all();
}

// The batch that is due next always may, so that others never keep it waiting.
uint64_t Series::RoomFor(const Slot& slot) const {
  return slot.request.index == counts_.taken
             ? UINT64_MAX
             : shape_.bytes - std::min(shape_.bytes, counts_.bytes - slot.state.bytes);
}

void Series::Post(Lock& lock, uint64_t first, uint64_t end) {
  if (first < end) {
    const uint64_t priority = At(first).request.priority;
    lock.unlock();
    queue_.Post(priority, [this, first, end] { RunJob(first, end); });
    lock.lock();
  }
}

void Series::RunJob(uint64_t first, uint64_t end) {
  Lock lock(mutex_);
  for (uint64_t index = first; index < end; ++index) {
    Slot& slot = At(index);
    const uint64_t room = RoomFor(slot);
    lock.unlock();
    slot.Begin(room);
    lock.lock();
    // The rest would only wait for the same page.
    if (index >= counts_.complete && !slot.state.done) {
      slot.state.attended = false;
      slot.state.job_end = end;
      if (index == first) {
        return;
      }
      break;
    }
  }
  Publish(lock);
}

void Series::Launch(Lock& lock) {
  for (Slot* slot : std::exchange(waiting_to_grow_, {})) {
    const uint64_t priority = slot->request.priority;
    lock.unlock();
    queue_.Post(priority, [slot] { slot->fill->Grow(); });
    lock.lock();
  }
  while (!queue_.cancelled()) {
    const uint64_t first = counts_.launched;
    const uint64_t end = std::min(first + shape_.batches_per_job, counts_.allowed);
    if (first == end ||
        end > (shape_.consumer == Consumer::kAsksFirst ? counts_.asked
                                                       : counts_.taken + shape_.depth)) {
      return;
    }
    for (; counts_.launched < end; ++counts_.launched) {
      Slot& slot = At(counts_.launched);
      slot.state = {.position = counts_.launched_rows};
      slot.request = {.rows = source_.RowsOf(counts_.launched),
                      .priority = shape_.first_priority + counts_.launched_rows,
                      .workers = shape_.workers,
                      .index = counts_.launched};
      counts_.launched_rows += slot.request.rows;
    }
    Post(lock, first, end);
  }
}

void Series::Publish(Lock& lock) {
  const uint64_t before = counts_.complete;
  for (; counts_.complete < counts_.launched; ++counts_.complete) {
    const Slot::State& state = At(counts_.complete).state;
    if (!state.done || state.error) {
      break;
    }
    counts_.after_complete = state.rows_done > 0 ? state.next : counts_.after_complete;
    if (shape_.consumer == Consumer::kNone) {
      counts_.bytes -= state.bytes;
      ++counts_.taken;
    }
  }
  const uint64_t complete = counts_.complete;
  ReadAhead::Progress progress{counts_.launched_rows, counts_.after_complete};
  std::exception_ptr error;
  if (complete < counts_.launched) {
    const Slot::State& state = At(complete).state;
    progress = {state.position + state.rows_done, state.rows_done > 0 ? state.next : progress.next};
    error = state.error;
  }
  const uint64_t launched_rows = counts_.launched_rows;
  lock.unlock();
  if (complete > before && complete == counts_.all && shape_.consumer == Consumer::kNone) {
    pool_->SetCapacity(shape_.kept);
  }
  if (complete > before || error) {
    changed_.notify_all();
    source_.OnAdvance(complete, error);
  }
  if (ahead_ && !error && !queue_.cancelled()) {
    progress.under_way = launched_rows - progress.position;
    progress.reach = shape_.depth * pool_->rows();
    ahead_->Report(progress);
  }
  lock.lock();
  Launch(lock);
}

std::exception_ptr Series::NextError() const {
  if (counts_.taken < counts_.launched) {
    return counts_.taken == counts_.complete ? At(counts_.taken).state.error : nullptr;
  }
  return counts_.taken == counts_.allowed ? abort_error_ : nullptr;
}

bool Series::NextIsReady() const {
  return counts_.taken < counts_.complete || counts_.taken == counts_.all || queue_.cancelled() ||
         NextError();
}

void Series::AskForNext(Lock& lock) {
  if (shape_.consumer == Consumer::kAsksFirst) {
    counts_.asked = counts_.taken + 1;
    Launch(lock);
  }
}

bool Series::WaitFor(std::chrono::nanoseconds timeout) {
  Lock lock(mutex_);
  AskForNext(lock);
  return changed_.wait_for(lock, timeout, [&] { return NextIsReady(); });
}

std::shared_ptr<const Batch> Series::Next() {
  Lock lock(mutex_);
  AskForNext(lock);
  changed_.wait(lock, [&] { return NextIsReady(); });
  if (queue_.cancelled()) {
    Fail(ErrorKind::kCancelled, "interrupted");
  }
  if (counts_.taken == counts_.all) {
    return nullptr;
  }
  if (const std::exception_ptr error = NextError()) {
    std::rethrow_exception(error);
  }
  Slot& slot = At(counts_.taken);
  counts_.bytes -= slot.state.bytes;
  auto batch = pool_->Lend(std::move(slot.entry));
  if (++counts_.taken == counts_.all) {
    lock.unlock();
    pool_->SetCapacity(shape_.kept + 1);
  } else {
    Launch(lock);
  }
  return batch;
}

std::exception_ptr Series::Failure() {
  const Lock lock(mutex_);
  return queue_.cancelled() ? nullptr : NextError();
}

void Series::WakeConsumer() {
  {
    const Lock lock(mutex_);
  }
  changed_.notify_all();
}

}  // namespace pqfeed
