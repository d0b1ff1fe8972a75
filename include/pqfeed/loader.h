#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "pqfeed/reader.h"

namespace pqfeed {

enum class Shuffle {
  kNone,     // each rank reads its own stretch of the dataset
  kFiles,    // DLIO's file_shuffle: files dealt out anew each epoch, rows ascending
  kSamples,  // a permutation of all samples
};

struct LoaderOptions {
  size_t batch_size = 1;
  Shuffle shuffle = Shuffle::kNone;
  uint64_t seed = 123;
  bool seed_change_epoch = true;
  size_t rank = 0;
  size_t world_size = 1;
  /// Drop the uneven tail, so that every rank takes the same number of full batches.
  bool drop_last = true;
  /// Threads that fill batches. They never change the order.
  size_t workers = 8;
  /// Batches filled ahead of the one that the caller holds.
  size_t prefetch = 2;
  /// At most this many steps an epoch; 0 for no cap.
  uint64_t max_steps = 0;
  /// Take exactly `max_steps` steps, going round the dataset again where it is too small.
  bool wrap_around = false;
  /// Deliver only every `stride`-th step from the first, so that processes can share a rank.
  uint64_t stride = 1;
  /// Called on a worker when it has read some samples, with the time that took.
  std::function<void(size_t samples, uint64_t nanoseconds)> on_samples;
  /// Called on a worker when a batch is full, with the time since work on it began.
  std::function<void(uint64_t nanoseconds)> on_batch;
};

/// One worker's time so far.
struct WorkerStats {
  uint64_t samples = 0;
  uint64_t cpu_ns = 0;
  /// Wall time spent reading samples, and the part of it inside storage calls.
  uint64_t busy_ns = 0;
  uint64_t storage_ns = 0;
};

/// A place in the order, with all that the order depends on. Store every field to resume later.
struct LoaderState {
  static constexpr uint32_t kVersion = 1;

  uint32_t version = kVersion;
  /// A hash of the files' names, sizes and footers. Moving the dataset does not change it.
  uint64_t dataset = 0;
  Shuffle shuffle = Shuffle::kNone;
  uint64_t seed = 0;
  bool seed_change_epoch = true;
  bool drop_last = true;
  uint64_t batch_size = 0;
  uint64_t world_size = 0;
  uint64_t epoch = 1;
  /// The next step to deliver. Batches that were only read ahead do not count.
  uint64_t step = 0;

  bool operator==(const LoaderState&) const = default;
};

/// One rank's batches, in a fixed order, read ahead by its own threads.
/// One thread consumes; Cancel and worker_stats may be called from any.
class Loader {
 public:
  /// Throws kMemory, with the amount needed, if the batches do not fit the reader's budget.
  Loader(std::shared_ptr<Reader> reader, LoaderOptions options);
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// Starts reading an epoch (they count from 1), and abandons any that is under way.
  /// Nothing is read before this call, nor past the epoch's end.
  void StartEpoch(uint64_t epoch, uint64_t first_step = 0);
  /// The next batch, or null at the epoch's end. It stays valid while it is held, and its buffers
  /// are used again once it is dropped. Throws what reading this batch threw, and goes on throwing
  /// it until the next StartEpoch or Resume, so that no batch is ever skipped.
  std::shared_ptr<const Batch> Next();
  /// True once Next would not block.
  bool WaitFor(std::chrono::nanoseconds timeout);
  /// Asks the workers to stop, without waiting. Next throws kCancelled until the next StartEpoch.
  void Cancel();

  LoaderState state() const;
  /// StartEpoch at a saved place; any rank's state serves every rank. Throws kUsage if it is from
  /// another dataset or order. Under Shuffle::kSamples the batch size and the number of ranks may
  /// differ, as long as their product is the same.
  void Resume(const LoaderState& state);

  /// This rank's steps in the epoch last started (before any, the first).
  uint64_t steps() const;
  /// Samples of the dataset that no rank is given in that epoch.
  uint64_t dropped_samples() const;
  std::vector<WorkerStats> worker_stats() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pqfeed
