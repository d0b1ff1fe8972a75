#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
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

/// When an epoch of several sources ends.
enum class Stop {
  kFirstExhausted,                  // before any source would repeat
  kAllExhausted,                    // once all have come whole; the others go round again
  kAllExhaustedWithoutReplacement,  // every row comes once, and a source that has ended is left out
};

struct MixSource {
  std::shared_ptr<Reader> reader;
  /// Its share, relative to the others'. With 0 it is not read.
  double weight = 1;
  /// As in LoaderOptions.
  std::shared_ptr<const std::vector<uint64_t>> subset;
  std::shared_ptr<const RowSelection> selection;
  /// Mixture::by sets it: the standard deviation of the mean length between parts of the source, as
  /// a share of that mean.
  double unevenness = 0;
};

/// Sources whose rows alternate by a fixed schedule. Each is shuffled on its own, and they share
/// LoaderOptions::window_bytes. A batch's ids are those within each row's source.
struct Mixture {
  std::vector<MixSource> sources;
  Stop stop = Stop::kFirstExhausted;
  /// The shares are of this column's values, going by each source's mean length; else of rows. A
  /// source whose lengths differ from part to part is refused unless its rows are shuffled.
  std::string by;
  /// Adds a last column of this name, with the index of each row's source as int32.
  std::string source_column;
};

struct PackedColumn {
  std::string name;
  /// Put after each document. All columns have one, or none has.
  std::optional<double> separator;
  double pad = 0;
};

/// A list of numbers for each row of a batch.
struct TokenLists {
  DType dtype = DType::kInt64;
  std::vector<std::byte> values;
  /// As in ColumnView.
  std::vector<int64_t> offsets;
};

/// Lays rows, or documents, into sequences of one length. A batch then has `batch_size` sequences
/// of each column, followed by "position_ids", which count from 0 in each piece of a document, and
/// "segment_ids", which number a sequence's pieces from 1 and are 0 for padding. Its ids are those
/// of the pieces.
struct PackOptions {
  enum class Strategy {
    kConcat,   // documents are cut wherever a sequence ends
    kBestFit,  // only those longer than a sequence are cut
  };

  /// Within a row their lists have one length.
  std::vector<PackedColumn> columns;
  uint64_t length = 0;
  Strategy strategy = Strategy::kConcat;
  /// Makes `columns` from some rows, always alike. It runs on the thread that waits for a batch.
  std::function<std::vector<TokenLists>(const std::shared_ptr<const Batch>& rows, size_t source)>
      tokenize;
};

/// Batches of rows of like length, of which less than a tenth would be padding. A `batch_size`
/// above 1 limits their rows.
struct BucketOptions {
  std::string column;
  /// The most that a batch's rows times its longest row may be.
  uint64_t max_tokens = 0;
};

struct LoaderState;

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
  /// With either of these, the rows decide how many steps there are. All ranks take as many as the
  /// one that needs most, or with `pack` and `drop_last` as many as all can fill.
  std::optional<PackOptions> pack;
  std::optional<BucketOptions> bucket;
  /// To learn that number, a rank reads the other ranks' rows. This may give recent states of
  /// theirs, so that it reads only what follows those. It runs on the thread that waits for a
  /// batch.
  std::function<std::vector<LoaderState>()> peer_states;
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

/// How far a rank had come at a step. All but `step` are for packing and buckets.
struct Bookmark {
  uint64_t step = 0;
  /// The rank's rows before this one were delivered, and those whose bits are set from it on.
  uint64_t row = 0;
  std::vector<uint8_t> taken;
  /// The delivered tokens of that row; for buckets, the batches of the pool that begins there.
  uint64_t offset = 0;
  /// The tokens and the padding delivered so far, and at the end the tokens that were left out.
  uint64_t tokens = 0;
  uint64_t padding = 0;
  uint64_t dropped = 0;

  bool operator==(const Bookmark&) const = default;
};

/// A part of an epoch that was delivered with other settings. Its fields are LoaderState's.
struct Stage {
  uint64_t batch_size = 0;
  uint64_t world_size = 0;
  bool drop_last = false;
  bool even_steps = false;
  bool dlio_order = false;
  uint64_t window_rows = 0;
  uint64_t block_rows = 0;
  uint64_t stride = 1;
  uint64_t turn_steps = 1;
  /// Where each rank stopped; or one for all.
  std::vector<Bookmark> ends;

  bool operator==(const Stage&) const = default;
};

/// A place in the order, with all that the order depends on. Store every field to resume later.
struct LoaderState {
  /// Of new states. Those of every earlier version resume too.
  static constexpr uint32_t kVersion = 4;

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
  /// The next step to deliver, from the end of `history`. Batches that were only read ahead do not
  /// count.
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

  /// The one that saved this; empty before version 4.
  std::optional<uint64_t> rank;
  /// The epoch's earlier stages. This one shares out the rows that they left.
  std::vector<Stage> history;
  /// A hash of how rows are mixed, packed or put in buckets; 0 if they are not.
  uint64_t recipe = 0;
  /// BucketOptions::max_tokens, or 0.
  uint64_t max_tokens = 0;
  /// With packing or buckets, at `step` or before it; and the stage's steps, once they are known.
  Bookmark bookmark;
  std::optional<uint64_t> steps;
  /// Of the files that are on the Hugging Face Hub, as hf://datasets/namespace/name@commit.
  std::vector<std::string> hub_commits;

  bool operator==(const LoaderState&) const = default;
};

/// One rank's batches, in a fixed order, read ahead by the engine's threads.
/// One thread consumes; Cancel, worker_stats, StateAt and ResumePoint may be called from any.
class Loader {
 public:
  /// Throws kMemory, with the amount needed, if the batches do not fit the reader's budget, and
  /// kUsage if an epoch would have no steps.
  Loader(std::shared_ptr<Reader> reader, LoaderOptions options);
  /// The same for several sources. Each reader keeps to its own budget.
  Loader(Mixture mix, LoaderOptions options);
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
  /// Where this loader goes on from the saved states of all ranks: at the same place, or after a
  /// finished epoch at the start of the next. With another number of ranks or batch size, the rows
  /// that were left are shared out anew, and none is dropped unless `drop_last` is set.
  /// One state stands for all, except with packing or buckets, where it serves only its own rank.
  /// Throws kUsage if a state is from another dataset, subset or order, or if it cannot tell
  /// whether a rank has taken a step that the saving rank does not have.
  LoaderState ResumePoint(std::span<const LoaderState> saved) const;
  LoaderState ResumePoint(const LoaderState& saved) const { return ResumePoint({&saved, 1}); }
  /// Starts reading at the ResumePoint.
  void Resume(std::span<const LoaderState> saved);
  void Resume(const LoaderState& saved) { Resume({&saved, 1}); }

  /// Packing and buckets know their steps by the last batch, and until then say this or
  /// `max_steps`.
  static constexpr uint64_t kUnknownSteps = uint64_t{1} << 62;
  /// This rank's steps in the epoch last started (before any, the first), after any `history`.
  uint64_t steps() const;
  /// Samples of the dataset or subset that no rank is given in that epoch.
  uint64_t dropped_samples() const;
  std::vector<WorkerStats> worker_stats() const;

 private:
  friend const class Cursor& CursorOf(const Loader& loader);
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pqfeed
