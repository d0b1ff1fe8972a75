#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/batch_pool.h"
#include "engine/row_source.h"

namespace pqfeed {

/// Fills numbered batches, several at once, and completes them in their order. These are a loader's
/// steps, or the pieces of its windows. Thread-safe, but for Start and Stop.
class Series {
 public:
  /// Called on the queue's threads.
  class Source {
   public:
    virtual ~Source() = default;

    virtual std::unique_ptr<Fill> NewFill() = 0;
    /// It is called under a lock.
    virtual uint64_t RowsOf(uint64_t index) const = 0;
    /// Gives the request's batch its ids, and the request whatever else the fill needs.
    virtual void Describe(Fill::Request& request) = 0;
    virtual void OnSamples(size_t /*samples*/, uint64_t /*nanoseconds*/) {}
    virtual void OnFilled(const Fill::Request& request, Fill& fill, uint64_t nanoseconds) = 0;
    /// So many are complete, and `error` is the next one's. Calls may overtake each other.
    virtual void OnAdvance(uint64_t /*complete*/, const std::exception_ptr& /*error*/) {}
  };

  enum class Consumer {
    kTakesAhead,  // batches are filled before Next asks for them
    kAsksFirst,
    kNone,  // a batch is done with after OnFilled
  };

  struct Shape {
    Consumer consumer = Consumer::kTakesAhead;
    /// The batches that are under way or waiting at a time, and the bytes that they may grow to.
    size_t depth = 1;
    uint64_t bytes = UINT64_MAX;
    /// So many are kept for the next epoch: those that were admitted, or a few MiB of small ones.
    size_t kept = 1;
    /// So many small batches make one job.
    size_t batches_per_job = 1;
    size_t workers = 1;
    uint64_t first_priority = ReadAhead::kFirstPriority;
  };

  /// The shape that gives every worker something to do, as far as `spare_bytes` allow beside the
  /// `depth` batches that are admitted. A batch takes `bytes`, and costs as much as copying `cost`.
  static Shape ShapeFor(size_t workers, size_t depth, uint64_t bytes, uint64_t cost,
                        uint64_t spare_bytes);

  Series(Source& source, JobQueue& queue, std::shared_ptr<BatchPool> pool);
  /// The queue must have stopped, here and for Stop.
  ~Series();

  /// `ahead` may be null. Nothing is begun before Allow.
  void Start(uint64_t count, const Shape& shape, std::unique_ptr<ReadAhead> ahead);
  void Stop();
  /// The batches before this one may be filled.
  void Allow(uint64_t end);
  /// No more will be allowed, for this reason.
  void Abort(std::exception_ptr error);

  /// As in Loader.
  std::shared_ptr<const Batch> Next();
  bool WaitFor(std::chrono::nanoseconds timeout);
  /// What Next would throw for its batch, if that is known.
  std::exception_ptr Failure();
  /// After the queue is cancelled.
  void WakeConsumer();

 private:
  class Slot;
  using Lock = std::unique_lock<std::mutex>;

  Slot& At(uint64_t index) const { return *slots_[index % slots_.size()]; }
  void RunJob(uint64_t first, uint64_t end);

  // These need mutex_, and some let go of it for a while.
  void Post(Lock& lock, uint64_t first, uint64_t end);
  void Launch(Lock& lock);
  void Publish(Lock& lock);
  uint64_t RoomFor(const Slot& slot) const;
  std::exception_ptr NextError() const;
  bool NextIsReady() const;
  void AskForNext(Lock& lock);

  Source& source_;
  JobQueue& queue_;
  const std::shared_ptr<BatchPool> pool_;
  Shape shape_;
  std::unique_ptr<ReadAhead> ahead_;
  std::vector<std::unique_ptr<Slot>> slots_;

  std::mutex mutex_;
  std::condition_variable changed_;
  struct Counts {
    /// In rising order.
    uint64_t taken = 0;
    uint64_t complete = 0;
    uint64_t launched = 0;
    uint64_t allowed = 0;
    uint64_t all = 0;
    /// By a consumer that asks first.
    uint64_t asked = 0;
    uint64_t launched_rows = 0;
    /// What the batches that are not yet taken hold.
    uint64_t bytes = 0;
    RowPlace after_complete;
  } counts_;
  std::vector<Slot*> waiting_to_grow_;
  std::exception_ptr abort_error_;
};

}  // namespace pqfeed
