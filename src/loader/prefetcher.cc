#include "loader/prefetcher.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "io/store.h"

namespace pqfeed {

Prefetcher::Prefetcher(BatchSource& batches, const LoaderOptions& options, Supply supply)
    : options_(options),
      supply_(std::move(supply)),
      batches_(batches, options.prefetch, /*spare=*/1),
      workers_(options.workers) {
  if (supply_.pieces != nullptr) {
    pieces_.emplace(*supply_.pieces, supply_.depth, /*spare=*/0);
  }
  sleeping_.reserve(workers_.size());
  try {
    StartWorkers();
  } catch (const std::system_error& error) {
    JoinWorkers();
    Fail(ErrorKind::kMemory, "the system refused ", options.workers, " threads: ", error.what());
  }
}

Prefetcher::~Prefetcher() { JoinWorkers(); }

void Prefetcher::StartWorkers() {
  for (Worker& worker : workers_) {
    worker.thread = std::thread([this, &worker] { Work(worker); });
    pthread_getcpuclockid(worker.thread.native_handle(), &worker.cpu_clock);
  }
}

void Prefetcher::JoinWorkers() {
  {
    const Lock lock(mutex_);
    exiting_ = true;
    cancelled_ = true;
  }
  for (Worker& worker : workers_) {
    worker.woken.notify_one();
    if (worker.thread.joinable()) {
      worker.thread.join();
    }
  }
}

void Prefetcher::Stop() {
  Lock lock(mutex_);
  cancelled_ = true;
  progressed_.wait(lock, [&] { return busy_workers_ == 0; });
  batches_.Reset(0);
  reading().Reset(0);
}

void Prefetcher::Start(uint64_t batches) {
  const Lock lock(mutex_);
  batches_.Reset(batches);
  if (pieces_ && batches > 0) {
    pieces_->Reset(supply_.needed_for(batches - 1));
  }
  advanced_samples_ = 0;
  next_is_wanted_ = false;
  cancelled_ = false;
  OfferWork();
}

void Prefetcher::Cancel() {
  const Lock lock(mutex_);
  cancelled_ = true;
  progressed_.notify_all();
}

bool Prefetcher::WaitFor(std::chrono::nanoseconds timeout) {
  Lock lock(mutex_);
  AskForNext();
  // A longer time would overflow the deadline.
  timeout = std::min<std::chrono::nanoseconds>(timeout, std::chrono::years(1));
  return progressed_.wait_for(lock, timeout, [&] { return NextIsReady(); });
}

std::shared_ptr<const Batch> Prefetcher::Next() {
  Lock lock(mutex_);
  AskForNext();
  progressed_.wait(lock, [&] { return NextIsReady(); });
  if (cancelled_) {
    Fail(ErrorKind::kCancelled, "interrupted");
  }
  if (batches_.at_end()) {
    return nullptr;
  }
  if (const std::exception_ptr& error = batches_.Ready()->error) {
    std::rethrow_exception(error);
  }
  auto entry = batches_.Pop();
  next_is_wanted_ = false;
  UnlockAndOfferWork(lock);
  return batches_.pool().Lend(std::move(entry));
}

std::vector<WorkerStats> Prefetcher::worker_stats() const {
  std::vector<WorkerStats> all;
  all.reserve(workers_.size());
  const Lock lock(mutex_);
  for (const Worker& worker : workers_) {
    all.push_back(worker.stats);
    all.back().cpu_ns = ReadClock(worker.cpu_clock);
  }
  return all;
}

// Finished pieces are popped at once, so one that is ready has failed.
std::exception_ptr Prefetcher::SupplyError() {
  const BatchJob* failed = pieces_ ? pieces_->Ready() : nullptr;
  return failed != nullptr && failed->index < supply_.needed_for(batches_.planned()) ? failed->error
                                                                                     : nullptr;
}

Prefetcher::Task Prefetcher::NextTask() {
  if (cancelled_) {
    return {};
  }
  if (batches_.CanPlan(std::max<size_t>(options_.prefetch, next_is_wanted_ ? 1 : 0)) &&
      (!pieces_ || pieces_->popped() >= supply_.needed_for(batches_.planned()) || SupplyError())) {
    return {&batches_};
  }
  if (BatchJob* job = batches_.NextToFetch()) {
    return {&batches_, job};
  }
  if (!pieces_) {
    return {};
  }
  if (BatchJob* job = pieces_->NextToFetch()) {
    return {&*pieces_, job};
  }
  const bool can_plan = pieces_->CanPlan(pieces_->depth()) &&
                        pieces_->planned() < supply_.allowed_at(batches_.popped());
  return {can_plan ? &*pieces_ : nullptr};
}

// One worker always stays free for the batches.
bool Prefetcher::CanDecodeAhead() {
  return !cancelled_ && advanced_samples_ > 0 && decoding_ahead_ + 1 < workers_.size() &&
         reading().source().CanDecodeAhead();
}

bool Prefetcher::NextIsReady() {
  return cancelled_ || batches_.at_end() || batches_.Ready() != nullptr;
}

void Prefetcher::AskForNext() {
  next_is_wanted_ = true;
  if (options_.prefetch == 0) {
    OfferWork();
  }
}

// One worker is woken, and wakes the next if work is left, so small batches wake no crowd.
Prefetcher::Worker* Prefetcher::ChooseWorker() {
  if (waking_ != nullptr || handing_over_ > 0 || sleeping_.empty() ||
      (NextTask().queue == nullptr && !CanDecodeAhead())) {
    return nullptr;
  }
  waking_ = sleeping_.back();
  sleeping_.pop_back();
  return waking_;
}

void Prefetcher::OfferWork() {
  if (Worker* worker = ChooseWorker()) {
    worker->woken.notify_one();
  }
}

void Prefetcher::UnlockAndOfferWork(Lock& lock) {
  Worker* worker = ChooseWorker();
  lock.unlock();
  if (worker != nullptr) {
    worker->woken.notify_one();
  }
}

void Prefetcher::Work(Worker& worker) {
  const CancelScope scope(&cancelled_);
  Lock lock(mutex_);
  while (!exiting_) {
    const Task task = NextTask();
    if (task.job != nullptr) {
      Fetch(*task.queue, *task.job, lock, worker.stats);
    } else if (task.queue != nullptr) {
      Plan(*task.queue, lock, worker.stats);
    } else if (CanDecodeAhead()) {
      DecodeAhead(lock, worker.stats);
    } else {
      sleeping_.push_back(&worker);
      worker.woken.wait(lock, [&] { return exiting_ || waking_ == &worker; });
      waking_ = nullptr;
    }
  }
}

template <typename Action>
std::exception_ptr Prefetcher::RunUnlocked(Lock& lock, WorkerStats& stats, const Action& action) {
  ++busy_workers_;
  UnlockAndOfferWork(lock);
  const uint64_t start = NowNanoseconds();
  const uint64_t storage_start = ThreadStorageNanoseconds();
  std::exception_ptr error;
  try {
    action(start);
  } catch (...) {
    error = std::current_exception();
  }
  const uint64_t elapsed = NowNanoseconds() - start;
  lock.lock();
  stats.busy_ns += elapsed;
  stats.storage_ns += ThreadStorageNanoseconds() - storage_start;
  if (--busy_workers_ == 0 && cancelled_) {
    progressed_.notify_all();
  }
  return error;
}

void Prefetcher::Plan(JobQueue& queue, Lock& lock, WorkerStats& stats) {
  const uint64_t index = queue.planned();
  BatchJob planned{.error = &queue == &batches_ ? SupplyError() : nullptr};
  queue.BeginPlanning();
  if (!planned.error) {
    planned.error = RunUnlocked(lock, stats, [&](uint64_t start) {
      planned.began_ns = start;
      planned.entry = queue.pool().Take();
      std::unique_ptr<Batch>& batch = planned.entry->batch;
      if (!batch) {
        batch = queue.source().NewBatch();
      }
      const std::span<const Slice> slices = queue.source().Plan(index, *batch);
      planned.fetched.resize(slices.size());
      planned.slices = slices;
      planned.rows = batch->rows();
    });
  }
  BatchJob& job = queue.Push(std::move(planned));
  if (job.slices.empty()) {
    Finish(queue, job, lock, stats);
  }
}

void Prefetcher::Fetch(JobQueue& queue, BatchJob& job, Lock& lock, WorkerStats& stats) {
  const size_t slice = job.started++;
  const bool reads = &queue == &reading();
  const size_t samples = job.slices[slice].end - job.slices[slice].begin;
  if (slice == 0) {
    job.began_ns = NowNanoseconds();  // waiting behind an earlier batch is not work on this one
  }
  ++job.running;
  auto error = RunUnlocked(lock, stats, [&](uint64_t start) {
    queue.source().Fetch(*job.entry->batch, slice);
    if (reads && samples > 0 && options_.on_samples) {
      options_.on_samples(samples, NowNanoseconds() - start);
    }
  });
  if (!error) {
    queue.MarkFetched(job, slice);
    if (reads) {
      stats.samples += samples;
      error = Advance(lock, stats);
    }
  }
  if (error) {
    queue.MarkFailed(job, slice, std::move(error));
  }
  if (--job.running == 0 && (job.error || job.started == job.slices.size())) {
    Finish(queue, job, lock, stats);
  }
}

// One worker does it for all, so that the numbers arrive in order and nobody waits for a turn.
std::exception_ptr Prefetcher::Advance(Lock& lock, WorkerStats& stats) {
  if (advancing_) {
    return nullptr;
  }
  advancing_ = true;
  std::exception_ptr error;
  while (!error && advanced_samples_ < reading().fetched_samples()) {
    const uint64_t samples = advanced_samples_ = reading().fetched_samples();
    error =
        RunUnlocked(lock, stats, [&](uint64_t /*start*/) { reading().source().Advance(samples); });
  }
  advancing_ = false;
  return error;
}

void Prefetcher::DecodeAhead(Lock& lock, WorkerStats& stats) {
  ++decoding_ahead_;
  RunUnlocked(lock, stats, [&](uint64_t /*start*/) { reading().source().DecodeAhead(); });
  --decoding_ahead_;
}

void Prefetcher::Finish(JobQueue& queue, BatchJob& job, Lock& lock, WorkerStats& stats) {
  const bool for_consumer = &queue == &batches_;
  if (!job.error) {
    auto error = RunUnlocked(lock, stats, [&](uint64_t /*start*/) {
      queue.source().Finish(job.index, job.entry->batch);
      if (for_consumer && options_.on_batch) {
        options_.on_batch(NowNanoseconds() - job.began_ns);
      }
    });
    if (error) {
      queue.MarkFailed(job, job.slices.size(), std::move(error));
    }
  }
  job.done = true;
  if (for_consumer) {
    ++handing_over_;
    lock.unlock();
    progressed_.notify_all();
    lock.lock();
    --handing_over_;
    return;
  }
  while (queue.Ready() != nullptr && !queue.Ready()->error) {
    queue.pool().Abandon(queue.Pop(), /*whole=*/true);
  }
}

}  // namespace pqfeed
