#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/range.h"
#include "plan/block_sizes.h"
#include "plan/file_shuffle.h"
#include "plan/permutation.h"
#include "plan/remainder.h"
#include "plan/samples.h"
#include "plan/turns.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// In an epoch's line of samples. Past its end the line starts again.
using Places = Range;

/// The options with `drop_last` set, and false if `even_steps` is true.
LoaderOptions WithDefaults(LoaderOptions options);

/// Throws kUsage if the options make no sense for so many samples.
void CheckOptions(uint64_t rows, const LoaderOptions& options);
[[noreturn]] void RefuseEmptyEpoch(uint64_t rows, const LoaderOptions& options);

/// How many of the first `count` cards the ranks below `rank` get, where they are dealt in turn.
constexpr uint64_t DealtBelow(uint64_t count, uint64_t rank, uint64_t ranks) {
  return count / ranks * rank + std::min(count % ranks, rank);
}

/// Where a step ends among a rank's `rows`, if they are to last for all of `steps`: a rank that
/// would run out a step early saves a sample for the last one.
constexpr uint64_t EvenStepEnd(uint64_t rows, uint64_t steps, uint64_t batch, uint64_t taken) {
  return std::min(taken * batch, rows >= steps ? rows - (steps - taken) : rows);
}

/// The samples that one rank reads at each step of an epoch. It does no I/O, and `dataset` must
/// outlive it. The const methods are thread-safe.
///
/// An epoch lines all samples up, and each rank takes places in that line:
/// - kNone: the line is the dataset, and each rank has a stretch of it.
/// - kFiles: the line is the ranks' files as DLIO assigns them, cut into even stretches as for
///   kNone. DLIO leaves the same files over in every epoch, so where a dropped tail would always be
///   theirs, the line is one shuffle of all files. With `dlio_order`, each rank has whole files.
/// - kSamples: the line is a permutation, and step s of rank r starts at (s * ranks + r) * batch.
///   With `even_steps` each rank has a stretch of it instead, or after earlier stages of
///   what is left for the last two steps.
/// - kBlocks: the line is the blocks in a random order, and each rank has a stretch of it. That is
///   the order of reading; the rows are mixed afterwards.
///
/// Where an epoch goes on with other settings, the places that were not delivered become the line.
class Order {
 public:
  /// What an epoch that was begun elsewhere keeps, in place of what the options would give.
  struct Kept {
    std::optional<BlockSizes> block_sizes;
    /// As LoaderState::inherited.
    bool inherited = false;
    /// For one source of a mix. Its line has this many places, and each rank has a stretch of as
    /// many as it would be dealt after `dealt_before` others.
    std::optional<uint64_t> quota;
    uint64_t dealt_before = 0;
  };

  /// Starts at epoch 1. Throws kUsage if the options make no sense, or leave an epoch no steps.
  Order(const DatasetInfo& dataset, const LoaderOptions& wanted) : Order(dataset, wanted, Kept()) {}
  Order(const DatasetInfo& dataset, const LoaderOptions& wanted, const Kept& kept);

  const DatasetInfo& dataset() const { return dataset_; }
  /// WithDefaults, and with `dlio_order` only where that changes the order.
  const LoaderOptions& options() const { return options_; }
  bool inherited() const { return inherited_; }
  /// Its batches are a source's chunks, and not yet steps.
  bool is_in_mix() const { return is_in_mix_; }
  Turns turns() const { return {options_.stride, options_.turn_steps}; }

  /// Shares out what is `left` of the line by other options. The epoch may then no longer change.
  void GoOnWith(Remainder left, uint64_t steps_taken, const LoaderOptions& wanted,
                const Kept& kept);
  void SetRank(uint64_t rank);
  void SetEpoch(uint64_t epoch);
  uint64_t epoch() const { return epoch_; }
  /// What the epoch's random choices are made from.
  uint64_t key() const { return key_; }

  /// Samples in the dataset, or in the subset.
  uint64_t rows() const { return rows_; }
  /// Places in the line, unless it goes round for `wrap_around`.
  uint64_t length() const { return length_; }
  /// The most that a step has.
  size_t batch_rows() const;
  /// The same in every epoch, and with `drop_last` or `even_steps` on every rank.
  uint64_t steps() const { return steps_; }
  /// Those that there would be if `max_steps` did not cut the epoch short.
  uint64_t uncapped_steps() const { return share_.steps; }
  /// Of the rank that has the most.
  uint64_t most_steps() const { return most_steps_; }
  /// The first so many steps of all ranks together take the line's first places.
  uint64_t steps_in_turns() const;
  /// Samples that this rank is given in an epoch.
  uint64_t given_samples() const { return SamplesIn(share_); }
  /// Samples that no rank is given in an epoch.
  uint64_t dropped_samples() const { return dropped_; }
  /// Whether the samples that follow a step's in their files are mostly wanted next.
  bool reads_forwards() const { return options_.shuffle != Shuffle::kSamples && samples_.dense(); }
  /// Zeros unless the shuffle is kBlocks.
  const BlockSizes& block_sizes() const { return block_sizes_; }

  /// For a step below uncapped_steps().
  Places PlacesAt(uint64_t step) const { return PlacesAt(share_, step); }
  /// For this process's step that comes `batches` of its turns after `first_step`.
  Places PlacesAfter(uint64_t first_step, uint64_t batches) const {
    return PlacesAt(turns().After(first_step, batches));
  }
  /// Where in samples() the one at a place is.
  uint64_t PositionAt(uint64_t place) const;
  void AppendIds(Places places, std::vector<IdRange>& ids) const;
  /// Replaces `ids` with the samples of a step below steps().
  void Ids(uint64_t step, std::vector<uint64_t>& ids) const;
  const Samples& samples() const { return samples_; }

 private:
  /// A rank takes up to a batch from `first`, `first + stride` and so on, stopping before `end`.
  struct RankShare {
    uint64_t first = 0;
    uint64_t stride = 0;
    uint64_t end = 0;
    uint64_t steps = 0;
    /// With `even_steps`, it first takes so many turns with the others, from `first_turn` on.
    uint64_t turns = 0;
    uint64_t first_turn = 0;
  };

  /// Consecutive places that hold consecutive positions of `samples_`.
  struct Segment {
    uint64_t place_end = 0;
    uint64_t position_end = 0;
  };

  void ShareOut(const Kept& kept);
  RankShare ShareOf(uint64_t rank) const;
  uint64_t Capped(uint64_t steps) const;
  uint64_t SamplesIn(const RankShare& share) const;
  Places PlacesAt(const RankShare& share, uint64_t step) const;
  void AddSegment(IdRange positions);
  /// Those of the first places, as far as they follow one another.
  IdRange PositionsFrom(Places places) const;

  const DatasetInfo& dataset_;
  LoaderOptions options_;
  bool inherited_;
  Samples samples_;
  uint64_t rows_ = 0;
  uint64_t length_ = 0;
  bool is_in_mix_ = false;
  uint64_t dealt_before_ = 0;
  /// What each earlier stage of the epoch left, the latest first, and the steps that they took.
  std::vector<std::shared_ptr<const Remainder>> remainders_;
  uint64_t earlier_steps_ = 0;
  /// Rows in each rank's own files where DLIO's assignment applies, else 0.
  uint64_t assigned_rows_ = 0;
  /// Steps in which every rank has a full batch of samples that are new in the epoch.
  uint64_t full_steps_ = 0;
  bool wraps_ = false;
  RankShare share_;
  uint64_t steps_ = 0;
  uint64_t most_steps_ = 0;
  uint64_t dropped_ = 0;
  BlockSizes block_sizes_;
  std::vector<IdRange> blocks_;

  uint64_t epoch_ = 0;
  uint64_t key_ = 0;
  Permutation permutation_;
  std::optional<FileShuffle> file_shuffle_;
  std::vector<Segment> segments_;
};

}  // namespace pqfeed
