#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "loader/file_deal.h"
#include "loader/permutation.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// The samples that one rank is given at each step of an epoch. It does no I/O, and `dataset` must
/// outlive it. The const methods are thread-safe.
///
/// An epoch lines all samples up, and each rank takes places in that line:
/// - kNone: the line is the dataset, and each rank has a stretch of it.
/// - kFiles: the line is the ranks' files as DLIO deals them, and each rank has its own. DLIO knows
///   only files of one length, at least one per rank, and drops the tail; in any other case the
///   line is cut into even stretches as for kNone, so that few samples are lost.
/// - kSamples: the line is a permutation, and step s of rank r starts at (s * ranks + r) * batch.
class Order {
 public:
  /// Starts at epoch 1. Throws kUsage if the options make no sense.
  Order(const DatasetInfo& dataset, const LoaderOptions& options);

  void SetEpoch(uint64_t epoch);
  uint64_t epoch() const { return epoch_; }

  /// The same in every epoch, and with `drop_last` on every rank.
  uint64_t steps() const { return steps_; }
  /// Samples that no rank is given in an epoch.
  uint64_t dropped_samples() const { return dropped_; }
  /// Replaces `ids` with the samples of a step below steps().
  void Ids(uint64_t step, std::vector<uint64_t>& ids) const;

 private:
  /// A rank takes up to a batch from `first`, `first + stride` and so on, stopping before `end`.
  struct Places {
    uint64_t first = 0;
    uint64_t stride = 0;
    uint64_t end = 0;
  };

  Places PlacesOf(uint64_t rank) const;
  uint64_t StepsIn(const Places& places) const;
  uint64_t CountDropped() const;
  void AppendFromFiles(uint64_t place, uint64_t count, std::vector<uint64_t>& ids) const;

  const DatasetInfo& dataset_;
  LoaderOptions options_;
  /// Rows in each rank's own files where DLIO's deal applies, else 0.
  uint64_t dealt_rows_ = 0;
  /// Steps in which every rank has a full batch of samples that are new in the epoch.
  uint64_t full_steps_ = 0;
  bool wraps_ = false;
  Places places_;
  uint64_t steps_ = 0;
  uint64_t dropped_ = 0;

  uint64_t epoch_ = 0;
  Permutation permutation_;
  std::optional<FileDeal> deal_;
  std::span<const size_t> file_line_;
  /// The place just past each file of `file_line_`.
  std::vector<uint64_t> file_ends_;
};

}  // namespace pqfeed
