#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pqfeed/reader.h"
#include "pqfeed/row_selection.h"

namespace pqfeed {

enum class Shuffle {
  kNone,     // each rank reads its own stretch of the dataset
  kFiles,    // the files in a new order each epoch, with their rows ascending
  kSamples,  // a permutation of all samples
  kBlocks,   // blocks from the whole dataset are read in order, and their rows mixed in memory
};

struct LoaderOptions {
  size_t batch_size = 1;
  Shuffle shuffle = Shuffle::kNone;
  uint64_t seed = 123;
  bool seed_change_epoch = true;
  size_t rank = 0;
  size_t world_size = 1;
  /// Drop the uneven tail, so that every rank takes the same number of full batches. If it is not
  /// set, several ranks drop it under kSamples and kBlocks, where it is other samples each epoch,
  /// and otherwise take `even_steps`.
  std::optional<bool> drop_last;
  /// Threads that fill batches; with 0, one for each core of this rank. They never change the
  /// order.
  size_t workers = 0;
  /// Batches filled ahead of the one that the caller holds. There are more where the workers need
  /// that and the budget has room, unless this is 0.
  size_t prefetch = 2;
  /// At most this many steps an epoch; 0 for no cap.
  uint64_t max_steps = 0;
  /// Take exactly `max_steps` steps, going round the dataset again where it is too small.
  bool wrap_around = false;
  /// So many processes share this rank, and take turns at its steps. This one has the turn of its
  /// first step. Under Shuffle::kBlocks each mixes and reads its own part of the rank's samples.
  uint64_t stride = 1;
  /// Called on a worker when it has read some samples, with the time that took.
  std::function<void(size_t samples, uint64_t nanoseconds)> on_samples;
  /// Called on a worker when a batch is full, with the time since work on it began.
  std::function<void(uint64_t nanoseconds)> on_batch;
  /// Under Shuffle::kBlocks, the memory for the rows that are mixed with each other. Where the
  /// budget has room, as much again holds the next window while it is read.
  uint64_t window_bytes = uint64_t{256} << 20;
  /// The samples to take in place of all; null for all. One that is listed twice comes twice.
  /// Without a shuffle they come in this order.
  std::shared_ptr<const std::vector<uint64_t>> subset;
  /// Deliver every sample once, in the same number of steps on every rank, whatever `drop_last`
  /// says. The last two batches may be short. A batch is empty only on a rank that has fewer
  /// samples than steps.
  bool even_steps = false;
  /// Called by the constructor with advice, such as that another shuffle would be much faster.
  std::function<void(const std::string& message)> on_warning;
  /// The consecutive steps in each turn of the processes that share this rank.
  uint64_t turn_steps = 1;
  /// For benchmarks that must read what DLIO reads. With `drop_last`, Shuffle::kFiles then never
  /// gives out the last `files % world_size` files, and an epoch may have no steps.
  bool dlio_order = false;
  /// In place of `subset`, at a bit for each row: the result of Reader::Select, for instance.
  std::shared_ptr<const RowSelection> selection;
};

/// One worker's time so far.
struct WorkerStats {
  uint64_t samples = 0;
  uint64_t cpu_ns = 0;
  /// Wall time spent reading samples, and the part of it that went on waiting for storage,
  /// another worker's reads included.
  uint64_t busy_ns = 0;
  uint64_t storage_ns = 0;
};

/// A place in the order, with all that the order depends on. Store every field to resume later.
struct LoaderState {
  /// Of new states. Those of every earlier version resume too.
  static constexpr uint32_t kVersion = 3;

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
  /// Next has reported the epoch's end, so Resume starts the following epoch.
  bool finished = false;
  /// The rank that saved this had taken its last step, and other ranks have one more.
  bool ended_early = false;

  /// A hash of LoaderOptions::subset; 0 without one.
  uint64_t subset = 0;
  bool even_steps = false;
  /// Under Shuffle::kBlocks, the most rows in a window and in a block; else 0.
  uint64_t window_rows = 0;
  uint64_t block_rows = 0;

  /// A hash of a sample of the files' pages, which tells reordered rows apart; 0 if unknown.
  uint64_t pages = 0;
  /// LoaderOptions::dlio_order, where that changes the order.
  bool dlio_order = false;
  /// Under Shuffle::kBlocks, the `stride` and `turn_steps` of processes that each mix their own
  /// part.
  uint64_t stride = 1;
  uint64_t turn_steps = 1;
  /// The epoch began under a release with other defaults, and ends in that release's order.
  bool inherited = false;
  /// DatasetInfo::table_version.
  std::optional<int64_t> table_version;

  bool operator==(const LoaderState&) const = default;
};

/// One rank's batches, in a fixed order, read ahead by the engine's threads.
/// One thread consumes; Cancel, worker_stats, StateAt and ResumePoint may be called from any.
class Loader {
 public:
  /// Throws kMemory, with the amount needed, if the batches do not fit the reader's budget, and
  /// kUsage if an epoch would have no steps.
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

  /// The first state that is asked of a reader's loaders reads a sample of its pages.
  LoaderState state() const;
  /// What state() would be after StartEpoch(epoch, step).
  LoaderState StateAt(uint64_t epoch, uint64_t step) const;
  /// Where this loader goes on from a saved state: at the same place, or after a finished epoch at
  /// the start of the next. Any rank's state serves every rank. Under Shuffle::kSamples the batch
  /// size and the number of ranks may differ, as long as their product is the same.
  /// Throws kUsage if the state is from another dataset, subset or order, or if it cannot tell
  /// whether this rank has taken a step that the saving rank does not have.
  LoaderState ResumePoint(const LoaderState& saved) const;
  /// Starts reading at the ResumePoint.
  void Resume(const LoaderState& state);

  /// This rank's steps in the epoch last started (before any, the first).
  uint64_t steps() const;
  /// Samples of the dataset or subset that no rank is given in that epoch.
  uint64_t dropped_samples() const;
  std::vector<WorkerStats> worker_stats() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pqfeed
