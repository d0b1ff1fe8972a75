#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "pqfeed/loader.h"

namespace pqfeed {

class Executor;

/// Makes the process's one pool of computing threads at least this large, for good.
void KeepThreads(size_t threads);

/// One consumer's jobs, which the pool runs lowest priority first. A job must not throw, and rather
/// than wait it is suspended. Thread-safe.
class JobQueue {
 public:
  using Job = std::function<void()>;
  enum class Cause { kStorage, kMemory, kOther };

  /// Runs a job again after some events, or once its queue is cancelled.
  class Suspension : public std::enable_shared_from_this<Suspension> {
   public:
    Suspension(JobQueue& queue, uint64_t priority, Cause cause, Job job);

    /// What to call when one more event has happened. That is harmless after the queue is gone.
    std::function<void()> Event();
    /// After the last Event. From here on the job may be running.
    void Arm();

   private:
    friend class JobQueue;
    void CountDown();

    Executor& executor_;
    JobQueue& queue_;
    const uint64_t priority_;
    const Cause cause_;
    Job job_;
    std::atomic<size_t> events_ = 1;
    /// Guarded by the executor's mutex.
    bool waiting_ = false;
  };

  /// Up to `threads` of the pool's work for it at once. With `reserves`, the pool grows by as many
  /// while it lives, and their time is counted. Throws kMemory if the system refuses them.
  JobQueue(size_t threads, bool reserves);
  /// Stops first.
  ~JobQueue();

  void Post(uint64_t priority, Job job);
  std::shared_ptr<Suspension> Suspend(uint64_t priority, Cause cause, Job job) {
    return std::make_shared<Suspension>(*this, priority, cause, std::move(job));
  }
  /// Jobs of a higher priority than this are not started. Suspended ones go on all the same.
  void SetHorizon(uint64_t priority);

  /// Lets every job run, to find that it is cancelled.
  void Cancel();
  bool cancelled() const { return cancelled_; }
  /// Cancels, and returns when no job is left.
  void Stop();
  /// After Stop.
  void Reopen();

  /// Returns once a job has set `done`, or throws kCancelled as the caller's CancelScope says. With
  /// `helps`, the calling thread runs jobs too.
  void WaitUntil(const std::atomic<bool>& done, bool helps);

  /// For the worker whose job calls it.
  static void CountSamples(uint64_t samples);
  std::vector<WorkerStats> worker_stats();

 private:
  friend class Executor;
  using Lock = std::unique_lock<std::mutex>;

  /// A place for one of the pool's threads.
  struct Worker {
    WorkerStats stats;
    std::atomic<uint64_t> samples = 0;
    bool taken = false;
    clockid_t cpu_clock = 0;
    uint64_t cpu_since = 0;
    uint64_t busy_since = 0;
  };

  // These need the executor's mutex.
  void Work(Lock& lock);
  void RunNext(Lock& lock);
  void Resume(Suspension& suspension);
  void CountWaiting();
  void OfferAndUnlock(Lock& lock);

  Executor& executor_;
  const size_t threads_;
  const bool reserves_;
  std::atomic<bool> cancelled_ = false;
  /// A job has been posted or suspended.
  std::atomic<bool> used_ = false;

  std::multimap<uint64_t, Job> ready_;
  std::multimap<uint64_t, Job> beyond_horizon_;
  uint64_t horizon_ = UINT64_MAX;
  std::set<std::shared_ptr<Suspension>> suspended_;
  /// The pool's threads that work for it, and those among them that have yet to wake.
  size_t active_ = 0;
  size_t waking_ = 0;
  bool caller_is_idle_ = false;
  std::condition_variable changed_;

  std::vector<Worker> workers_;
  /// By Cause: the suspended jobs, and the time that idle workers have waited for them.
  std::array<size_t, 3> suspended_for_{};
  std::array<uint64_t, 2> waited_ns_{};
  uint64_t counted_until_ = 0;
};

}  // namespace pqfeed
