#include "engine/executor.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/wait_times.h"

namespace pqfeed {
namespace {

thread_local std::atomic<uint64_t>* worker_samples = nullptr;
/// This thread's CPU time up to here has been counted.
thread_local uint64_t counted_cpu_ns = 0;

}  // namespace

/// The pool. It is never destroyed, and a forked child gets a new one.
class Executor {
 public:
  using Lock = std::unique_lock<std::mutex>;

  struct Thread {
    std::condition_variable woken;
    JobQueue* queue = nullptr;
  };
  using Threads = std::vector<std::shared_ptr<Thread>>;

  static Executor& OfProcess() {
    static std::atomic<Executor*> current = nullptr;
    [[maybe_unused]] static const int forgets =
        pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    Executor* executor = current;
    if (executor == nullptr) {
      auto made = std::make_unique<Executor>();
      if (current.compare_exchange_strong(executor, made.get())) {
        executor = made.release();
      }
    }
    return *executor;
  }

  /// Starts or ends threads until there are as many as are wanted. False if the system refused one.
  bool Resize(Lock& lock) {
    while (threads < wanted()) {
      ++threads;
      lock.unlock();
      try {
        std::thread([this] { Serve(); }).detach();
      } catch (const std::system_error&) {
        lock.lock();
        --threads;
        return false;
      }
      lock.lock();
    }
    const Threads idle = threads > wanted() ? sleeping : Threads();
    lock.unlock();
    Wake(idle);
    return true;
  }

  static void Wake(const Threads& threads) {
    for (const auto& thread : threads) {
      thread->woken.notify_one();
    }
  }

  /// One more than loaders have reserved, so that a take finds one.
  size_t wanted() const { return std::max(kept, reserved == 0 ? 0 : reserved + 1); }

  std::mutex mutex;
  size_t kept = 0;
  size_t reserved = 0;
  size_t threads = 0;
  /// The last to fall asleep is woken first, as its caches are the warmest.
  Threads sleeping;
  /// Queues that wanted a thread when none was asleep.
  std::vector<JobQueue*> unserved;

 private:
  void Serve() {
    pthread_setname_np(pthread_self(), "pqfeed-worker");
    const auto self = std::make_shared<Thread>();
    Lock lock(mutex);
    while (threads <= wanted() || !unserved.empty()) {
      JobQueue* queue = nullptr;
      if (unserved.empty()) {
        sleeping.push_back(self);
        self->woken.wait(lock, [&] { return self->queue != nullptr || threads > wanted(); });
        queue = std::exchange(self->queue, nullptr);
        if (queue == nullptr) {
          std::erase(sleeping, self);
          continue;
        }
        --queue->waking_;
      } else {
        queue = unserved.front();
        if (queue->active_ >= queue->threads_ || queue->ready_.empty()) {
          unserved.erase(unserved.begin());
          continue;
        }
        queue->CountWaiting();
        ++queue->active_;
      }
      queue->Work(lock);
    }
    --threads;
  }
};

void KeepThreads(size_t threads) {
  Executor& executor = Executor::OfProcess();
  Executor::Lock lock(executor.mutex);
  executor.kept = std::max(executor.kept, threads);
  executor.Resize(lock);  // callers do without those that are refused
}

JobQueue::Suspension::Suspension(JobQueue& queue, uint64_t priority, Cause cause, Job job)
    : executor_(queue.executor_),
      queue_(queue),
      priority_(priority),
      cause_(cause),
      job_(std::move(job)) {}

std::function<void()> JobQueue::Suspension::Event() {
  ++events_;
  return [self = shared_from_this()] { self->CountDown(); };
}

void JobQueue::Suspension::Arm() {
  queue_.used_ = true;
  Lock lock(executor_.mutex);
  queue_.CountWaiting();
  waiting_ = true;
  queue_.suspended_.insert(shared_from_this());
  ++queue_.suspended_for_[static_cast<size_t>(cause_)];
  if (--events_ == 0 || queue_.cancelled_) {
    queue_.Resume(*this);
    queue_.OfferAndUnlock(lock);
  }
}

void JobQueue::Suspension::CountDown() {
  if (--events_ == 0) {
    if (Lock lock(executor_.mutex); waiting_) {
      queue_.Resume(*this);
      queue_.OfferAndUnlock(lock);
    }
  }
}

JobQueue::JobQueue(size_t threads, bool reserves)
    : executor_(Executor::OfProcess()),
      threads_(threads),
      reserves_(reserves),
      workers_(reserves ? threads : 0) {
  if (reserves) {
    Lock lock(executor_.mutex);
    executor_.reserved += threads;
    if (!executor_.Resize(lock)) {
      executor_.reserved -= threads;
      executor_.Resize(lock);
      Fail(ErrorKind::kMemory, "the system refused ", threads, " threads");
    }
  }
}

JobQueue::~JobQueue() {
  Stop();
  if (reserves_) {
    Lock lock(executor_.mutex);
    executor_.reserved -= threads_;
    executor_.Resize(lock);
  }
}

void JobQueue::CountWaiting() {
  if (!reserves_) {
    return;
  }
  const uint64_t now = NowNanoseconds();
  const uint64_t passed = now - std::exchange(counted_until_, now);
  const size_t for_storage = std::min(threads_ - active_, suspended_for_[0]);
  const size_t for_memory = std::min(threads_ - active_ - for_storage, suspended_for_[1]);
  waited_ns_[0] += passed * for_storage;
  if (for_memory > 0) {
    waited_ns_[1] += passed * for_memory;
    AddMemoryWait(passed * for_memory);
  }
}

void JobQueue::Resume(Suspension& suspension) {
  CountWaiting();
  suspension.waiting_ = false;
  --suspended_for_[static_cast<size_t>(suspension.cause_)];
  ready_.emplace(suspension.priority_, std::exchange(suspension.job_, nullptr));
  suspended_.erase(suspension.weak_from_this().lock());
}

void JobQueue::OfferAndUnlock(Lock& lock) {
  size_t coming = waking_;
  if (caller_is_idle_ && !ready_.empty()) {
    changed_.notify_all();
    ++coming;
  }
  Executor::Threads woken;
  for (; coming < ready_.size() && active_ < threads_; ++coming) {
    if (executor_.sleeping.empty()) {
      if (std::ranges::count(executor_.unserved, this) == 0) {
        executor_.unserved.push_back(this);
      }
      break;
    }
    CountWaiting();
    ++active_;
    ++waking_;
    woken.push_back(std::move(executor_.sleeping.back()));
    executor_.sleeping.pop_back();
    woken.back()->queue = this;
  }
  // A thread that is woken under the lock may take this core, only to wait for the lock.
  lock.unlock();
  Executor::Wake(woken);
}

void JobQueue::Post(uint64_t priority, Job job) {
  used_ = true;
  Lock lock(executor_.mutex);
  (priority <= horizon_ || cancelled_ ? ready_ : beyond_horizon_).emplace(priority, std::move(job));
  OfferAndUnlock(lock);
}

void JobQueue::SetHorizon(uint64_t priority) {
  Lock lock(executor_.mutex);
  horizon_ = priority;
  while (!beyond_horizon_.empty() && beyond_horizon_.begin()->first <= priority) {
    ready_.insert(beyond_horizon_.extract(beyond_horizon_.begin()));
  }
  OfferAndUnlock(lock);
}

void JobQueue::Cancel() {
  Lock lock(executor_.mutex);
  cancelled_ = true;
  ready_.merge(beyond_horizon_);
  while (!suspended_.empty()) {
    Resume(*std::shared_ptr(*suspended_.begin()));
  }
  OfferAndUnlock(lock);
}

void JobQueue::Stop() {
  if (!used_) {
    return;
  }
  Cancel();
  const CancelScope scope(&cancelled_);
  Lock lock(executor_.mutex);
  while (!ready_.empty() || active_ > 0) {
    ready_.empty() ? changed_.wait(lock) : RunNext(lock);
  }
  std::erase(executor_.unserved, this);
  used_ = false;
}

void JobQueue::Reopen() {
  const Lock lock(executor_.mutex);
  cancelled_ = false;
  horizon_ = UINT64_MAX;
}

void JobQueue::RunNext(Lock& lock) {
  {
    const auto next = ready_.extract(ready_.begin());
    lock.unlock();
    next.mapped()();
  }
  lock.lock();
}

void JobQueue::Work(Lock& lock) {
  const CancelScope scope(&cancelled_);
  const auto worker = std::ranges::find(workers_, false, &Worker::taken);
  const bool counts = worker != workers_.end();
  if (counts) {
    worker->taken = true;
    pthread_getcpuclockid(pthread_self(), &worker->cpu_clock);
    worker->cpu_since = counted_cpu_ns;
    worker->busy_since = NowNanoseconds();
  }
  while (!ready_.empty()) {
    const uint64_t storage_before = ThreadStorageNanoseconds();
    worker_samples = counts ? &worker->samples : nullptr;
    RunNext(lock);
    if (counts) {
      worker->stats.storage_ns += ThreadStorageNanoseconds() - storage_before;
    }
    if (!reserves_) {
      changed_.notify_all();
    }
    if (ready_.empty()) {
      lock.unlock();
      counted_cpu_ns = ThreadCpuNanoseconds();
      lock.lock();
    }
  }
  worker_samples = nullptr;
  if (counts) {
    worker->taken = false;
    worker->stats.cpu_ns += counted_cpu_ns - worker->cpu_since;
    worker->stats.busy_ns += NowNanoseconds() - worker->busy_since;
  }
  CountWaiting();
  --active_;
  changed_.notify_all();
}

void JobQueue::WaitUntil(const std::atomic<bool>& done, bool helps) {
  while (!done) {
    if (PollForCancel()) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    Lock lock(executor_.mutex);
    helps = helps || executor_.threads == 0;
    if (helps && !ready_.empty()) {
      RunNext(lock);
    } else if (!done) {
      caller_is_idle_ = helps;
      changed_.wait_for(lock, std::chrono::milliseconds(20));
      caller_is_idle_ = false;
    }
  }
}

void JobQueue::CountSamples(uint64_t count) {
  if (worker_samples != nullptr) {
    *worker_samples += count;
  }
}

std::vector<WorkerStats> JobQueue::worker_stats() {
  Lock lock(executor_.mutex);
  CountWaiting();
  std::vector<WorkerStats> all;
  std::vector<std::pair<clockid_t, uint64_t>> clocks;
  for (const Worker& worker : workers_) {
    WorkerStats& stats = all.emplace_back(worker.stats);
    stats.samples = worker.samples;
    stats.storage_ns += waited_ns_[0] / threads_;
    stats.busy_ns += (waited_ns_[0] + waited_ns_[1]) / threads_ +
                     (worker.taken ? counted_until_ - worker.busy_since : 0);
    clocks.emplace_back(worker.cpu_clock, worker.taken ? worker.cpu_since : UINT64_MAX);
  }
  lock.unlock();
  for (size_t index = 0; index < all.size(); ++index) {
    if (const auto [clock, since] = clocks[index]; since != UINT64_MAX) {
      all[index].cpu_ns += std::max(ReadClock(clock), since) - since;
    }
  }
  return all;
}

}  // namespace pqfeed
