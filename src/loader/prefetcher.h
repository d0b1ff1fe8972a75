#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "loader/batch_pool.h"
#include "loader/order.h"

namespace pqfeed {

/// Fills the batches of an Order ahead of one consumer, on threads of its own. Batches are planned
/// one at a time and their slices started in order, so storage sees the order that the user asked
/// for. Cancel and worker_stats are thread-safe. The arguments must outlive it.
class Prefetcher {
 public:
  Prefetcher(Reader& reader, const Order& order, const LoaderOptions& options, size_t batch_rows);
  ~Prefetcher();

  /// Abandons what is under way. On return no worker uses the order, until Start.
  void Stop();
  /// After Stop: reads `batches` batches, from `first_step` on.
  void Start(uint64_t first_step, uint64_t batches);
  void Cancel();

  bool WaitFor(std::chrono::nanoseconds timeout);
  std::shared_ptr<const Batch> Next();
  std::vector<WorkerStats> worker_stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Job {
    std::unique_ptr<BatchPool::Entry> entry;
    std::span<const Slice> slices;
    size_t started = 0;
    size_t running = 0;
    uint64_t began_ns = 0;
    bool done = false;
    std::exception_ptr error;
    size_t failed_slice = 0;
  };

  struct Worker {
    WorkerStats stats;
    clockid_t cpu_clock = 0;
    std::thread thread;
  };

  Job& JobAt(uint64_t index) { return jobs_[index % jobs_.size()]; }
  bool CanPlan() const;
  Job* JobToFetch();
  bool NextIsReady();
  void AskForNext();
  void OfferWork();

  void StartWorkers();
  void JoinWorkers();
  void Work(WorkerStats& stats);
  template <typename Task>
  std::exception_ptr RunUnlocked(Lock& lock, WorkerStats& stats, const Task& task);
  void Plan(Lock& lock, WorkerStats& stats);
  void Fetch(Job& job, Lock& lock, WorkerStats& stats);
  void Finish(Job& job, Lock& lock, WorkerStats& stats);

  Reader& reader_;
  const Order& order_;
  const LoaderOptions& options_;
  const std::shared_ptr<BatchPool> pool_;
  /// Belongs to the worker that is planning.
  std::vector<uint64_t> ids_;

  mutable std::mutex mutex_;
  std::condition_variable work_offered_;
  std::condition_variable progressed_;
  /// A ring that holds batches [delivered_, planned_), counted from the last Start.
  std::vector<Job> jobs_;
  uint64_t first_step_ = 0;
  uint64_t batches_ = 0;
  uint64_t planned_ = 0;
  uint64_t delivered_ = 0;
  size_t busy_workers_ = 0;
  bool planning_ = false;
  bool next_is_wanted_ = false;
  bool failed_ = false;
  bool exiting_ = false;
  /// Written under the mutex; the workers' reads and waits poll it without.
  std::atomic<bool> cancelled_ = false;
  std::vector<Worker> workers_;
};

}  // namespace pqfeed
