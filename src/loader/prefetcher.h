#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "loader/job_queue.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// Fills a source's batches ahead of one consumer, on threads of its own. Batches are planned one
/// at a time and their slices started in order, so storage sees the order that the user asked for.
/// Cancel and worker_stats are thread-safe. The sources and options must outlive it.
class Prefetcher {
 public:
  Prefetcher(BatchSource& batches, const LoaderOptions& options, Supply supply = {});
  ~Prefetcher();

  /// Abandons what is under way. On return no worker uses a source, until Start.
  void Stop();
  /// After Stop: fills this many.
  void Start(uint64_t batches);
  void Cancel();

  bool WaitFor(std::chrono::nanoseconds timeout);
  std::shared_ptr<const Batch> Next();
  std::vector<WorkerStats> worker_stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Worker {
    WorkerStats stats;
    clockid_t cpu_clock = 0;
    std::condition_variable woken;
    std::thread thread;
  };

  /// Fetch a slice of `job`, or without one plan the queue's next. No queue means neither.
  struct Task {
    JobQueue* queue = nullptr;
    BatchJob* job = nullptr;
  };

  /// The queue whose source reads from storage.
  JobQueue& reading() { return pieces_ ? *pieces_ : batches_; }
  std::exception_ptr SupplyError();
  Task NextTask();
  bool CanDecodeAhead();
  bool NextIsReady();
  void AskForNext();
  /// A sleeping worker that there is work for, which the caller must wake. Null if there is none.
  Worker* ChooseWorker();
  void OfferWork();
  /// A thread that is woken under the lock may take this core, only to wait for the lock.
  void UnlockAndOfferWork(Lock& lock);

  void StartWorkers();
  void JoinWorkers();
  void Work(Worker& worker);
  template <typename Action>
  std::exception_ptr RunUnlocked(Lock& lock, WorkerStats& stats, const Action& action);
  void Plan(JobQueue& queue, Lock& lock, WorkerStats& stats);
  void Fetch(JobQueue& queue, BatchJob& job, Lock& lock, WorkerStats& stats);
  std::exception_ptr Advance(Lock& lock, WorkerStats& stats);
  void DecodeAhead(Lock& lock, WorkerStats& stats);
  void Finish(JobQueue& queue, BatchJob& job, Lock& lock, WorkerStats& stats);

  const LoaderOptions& options_;
  const Supply supply_;

  mutable std::mutex mutex_;
  std::condition_variable progressed_;
  JobQueue batches_;
  std::optional<JobQueue> pieces_;
  uint64_t advanced_samples_ = 0;
  bool advancing_ = false;
  /// The last to fall asleep is woken first, as its caches are the warmest.
  std::vector<Worker*> sleeping_;
  /// Has been woken, and has yet to look for work.
  Worker* waking_ = nullptr;
  /// Workers that are waking the consumer, and will look for work next. The consumer often takes
  /// their core for a moment. A sleeper woken in their place tends to land on a core that is busy.
  size_t handing_over_ = 0;
  size_t busy_workers_ = 0;
  size_t decoding_ahead_ = 0;
  bool next_is_wanted_ = false;
  bool exiting_ = false;
  /// Written under the mutex; the workers' reads and waits poll it without.
  std::atomic<bool> cancelled_ = false;
  std::vector<Worker> workers_;
};

}  // namespace pqfeed
