#include "io/local/read_pool.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/cancel.h"
#include "io/meter.h"

namespace pqfeed {

struct ReadPool::Job {
  enum class State { kQueued, kRunning, kDone };

  uint64_t bytes = 0;
  std::function<void()> read;
  State state = State::kQueued;
  std::list<Job*>::iterator place;
  std::atomic<bool> cancelled = false;
  std::condition_variable done;
  std::exception_ptr error;
  std::shared_ptr<void> held;
  std::function<void()> on_done;
};

struct ReadPool::Queue : std::enable_shared_from_this<Queue> {
  using Lock = std::unique_lock<std::mutex>;

  bool CanStartOne() const {
    return !jobs.empty() && running_bytes < std::max(kLeastInFlight, queued_bytes);
  }

  /// Wakes one thread, which wakes the next if reads are left. A wake for each of many small reads
  /// would cost as much as the reads. Unlocks first, or the thread would wake only to wait again.
  void OfferAndUnlock(Lock& lock) {
    const bool wanted = !waking && CanStartOne();
    const bool starts = wanted && idle == 0 && threads < most_threads;
    threads += starts ? 1 : 0;
    idle += starts ? 1 : 0;
    waking |= wanted && idle > 0;
    lock.unlock();
    if (starts) {
      StartThread();
    } else if (wanted) {
      offered.notify_one();
    }
  }

  void StartThread() {
    try {
      std::thread([self = shared_from_this()] { self->Serve(); }).detach();
    } catch (const std::system_error&) {
      Lock lock(mutex);
      most_threads = --threads;
      --idle;
      waking = false;
      while (threads == 0 && !jobs.empty()) {
        Run(*jobs.front(), lock);
      }
    }
  }

  void Remove(const Job& job) {
    jobs.erase(job.place);
    queued_bytes -= job.bytes;
  }

  void Run(Job& job, Lock& lock) {
    Remove(job);
    running_bytes += job.bytes;
    job.state = Job::State::kRunning;
    OfferAndUnlock(lock);
    try {
      const CancelScope scope(&job.cancelled);
      job.read();
    } catch (...) {
      job.error = std::current_exception();
    }
    lock.lock();
    running_bytes -= job.bytes;
    job.state = Job::State::kDone;
    job.held.reset();
    job.done.notify_all();
    if (const std::function<void()> done = std::move(job.on_done)) {
      lock.unlock();
      done();
      lock.lock();
    }
  }

  void Serve() {
    Lock lock(mutex);
    while (offered.wait_for(lock, std::chrono::seconds(2), [&] {
      waking = false;
      return closed || CanStartOne();
    }) && !closed) {
      --idle;
      Run(*jobs.front(), lock);
      ++idle;
    }
    --idle;
    --threads;
  }

  size_t most_threads = 0;
  /// The child of a fork has none of the threads, and may find the mutex locked.
  const pid_t owner = getpid();
  std::mutex mutex;
  std::condition_variable offered;
  std::list<Job*> jobs;
  uint64_t queued_bytes = 0;
  uint64_t running_bytes = 0;
  size_t threads = 0;
  size_t idle = 0;
  /// An idle thread has been woken, and none has looked at the queue since.
  bool waking = false;
  bool closed = false;
};

class ReadPool::Ticket final : public PendingRead {
 public:
  Ticket(std::shared_ptr<Queue> queue, uint64_t bytes, std::function<void()> read)
      : queue_(std::move(queue)) {
    job_.bytes = bytes;
    job_.read = std::move(read);
    Queue::Lock lock(queue_->mutex);
    job_.place = queue_->jobs.insert(queue_->jobs.end(), &job_);
    queue_->queued_bytes += bytes;
    queue_->OfferAndUnlock(lock);
  }

  ~Ticket() override {
    Queue::Lock lock(queue_->mutex);
    if (job_.state == Job::State::kQueued) {
      queue_->Remove(job_);
      return;
    }
    job_.cancelled = true;
    job_.done.wait(lock, [&] { return job_.state == Job::State::kDone; });
  }

  void Wait() override {
    Queue::Lock lock(queue_->mutex);
    if (job_.state != Job::State::kDone) {
      ThrowIfCancelled();
      const ThreadStorageWait waiting;
      if (job_.state == Job::State::kQueued) {
        queue_->Run(job_, lock);
        queue_->OfferAndUnlock(lock);
      } else {
        while (job_.state != Job::State::kDone) {
          WaitOrCancel(job_.done, lock);
        }
      }
    }
    if (job_.error) {
      std::rethrow_exception(job_.error);
    }
  }

  void OnDone(std::function<void()> done) override {
    Queue::Lock lock(queue_->mutex);
    if (job_.state == Job::State::kDone) {
      lock.unlock();
      return done();
    }
    job_.on_done = std::move(done);
    if (queue_->threads == 0 && job_.state == Job::State::kQueued) {
      queue_->Run(job_, lock);
    }
  }

  void HoldUntilDone(std::shared_ptr<void> handle) override {
    const Queue::Lock lock(queue_->mutex);
    if (job_.state != Job::State::kDone) {
      job_.held = std::move(handle);
    }
  }

 private:
  const std::shared_ptr<Queue> queue_;
  Job job_;
};

ReadPool::ReadPool(size_t most_threads) : queue_(std::make_shared<Queue>()) {
  queue_->most_threads = most_threads;
}

ReadPool::~ReadPool() {
  if (queue_->owner == getpid()) {
    const Queue::Lock lock(queue_->mutex);
    queue_->closed = true;
    queue_->offered.notify_all();
  }
}

std::unique_ptr<PendingRead> ReadPool::Submit(uint64_t bytes, std::function<void()> read) {
  // A queue without threads has its reads made by those who wait.
  return std::make_unique<Ticket>(queue_->owner == getpid() ? queue_ : std::make_shared<Queue>(),
                                  bytes, std::move(read));
}

}  // namespace pqfeed
