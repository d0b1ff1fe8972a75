#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/range.h"
#include "plan/block_sizes.h"
#include "plan/file_shuffle.h"
#include "plan/permutation.h"
#include "plan/samples.h"
#include "plan/turns.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// In an epoch's line of samples. Past its end the line starts again.
using Places = Range;

/// The options with `drop_last` set, and false if `even_steps` is true.
LoaderOptions WithDefaults(LoaderOptions options);

/// The samples that one rank reads at each step of an epoch. It does no I/O, and `dataset` must
/// outlive it. The const methods are thread-safe.
///
/// An epoch lines all samples up, and each rank takes places in that line:
/// - kNone: the line is the dataset, and each rank has a stretch of it.
/// - kFiles: the line is the ranks' files as DLIO assigns them, cut into even stretches as for
///   kNone. DLIO leaves the same files over in every epoch, so where a dropped tail would always be
///   theirs, the line is one shuffle of all files. With `dlio_order`, each rank has whole files.
/// - kSamples: the line is a permutation, and step s of rank r starts at (s * ranks + r) * batch.
///   With `even_steps` each rank has a stretch of it instead.
/// - kBlocks: the line is the blocks in a random order, and each rank has a stretch of it. That is
///   the order of reading; the rows are mixed afterwards.
class Order {
 public:
  /// What an epoch that was begun elsewhere keeps, in place of what the options would give.
  struct Kept {
    std::optional<BlockSizes> block_sizes;
    /// As LoaderState::inherited.
    bool inherited = false;
  };

  /// Starts at epoch 1. Throws kUsage if the options make no sense, or leave an epoch no steps.
  Order(const DatasetInfo& dataset, const LoaderOptions& wanted) : Order(dataset, wanted, Kept()) {}
  Order(const DatasetInfo& dataset, const LoaderOptions& wanted, const Kept& kept);

  const DatasetInfo& dataset() const { return dataset_; }
  /// WithDefaults, and with `dlio_order` only where that changes the order.
  const LoaderOptions& options() const { return options_; }
  bool inherited() const { return inherited_; }
  Turns turns() const { return {options_.stride, options_.turn_steps}; }

  void SetEpoch(uint64_t epoch);
  uint64_t epoch() const { return epoch_; }
  /// What the epoch's random choices are made from.
  uint64_t key() const { return key_; }

  /// Samples in the dataset, or in the subset.
  uint64_t rows() const { return rows_; }
  /// The most that a step has.
  size_t batch_rows() const;
  /// The same in every epoch, and with `drop_last` or `even_steps` on every rank.
  uint64_t steps() const { return steps_; }
  /// Those that there would be if `max_steps` did not cut the epoch short.
  uint64_t uncapped_steps() const { return share_.steps; }
  /// Of the rank that has the most.
  uint64_t most_steps() const { return most_steps_; }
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
  };

  /// Consecutive places that hold consecutive positions of `samples_`.
  struct Segment {
    uint64_t place_end = 0;
    uint64_t position_end = 0;
  };

  RankShare ShareOf(uint64_t rank) const;
  uint64_t Capped(uint64_t steps) const;
  uint64_t SamplesIn(const RankShare& share) const;
  Places PlacesAt(const RankShare& share, uint64_t step) const;
  void AddSegment(IdRange positions);
  IdRange PositionsFrom(Places places) const;

  const DatasetInfo& dataset_;
  LoaderOptions options_;
  bool inherited_;
  Samples samples_;
  uint64_t rows_ = 0;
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
