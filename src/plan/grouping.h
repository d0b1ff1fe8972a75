#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "plan/mix_order.h"

namespace pqfeed {

/// Some values of a row, and where they go in a step.
struct RowPiece {
  /// Among the rank's rows.
  uint64_t row = 0;
  /// For packing: its tokens, where the separator counts as the last, and their place in the batch.
  Range tokens;
  uint64_t at = 0;
};

/// Makes steps of a rank's rows, whose lengths it is told one after another. The steps do not
/// depend on how far ahead it is told. Saved states depend on them.
class Grouping {
 public:
  virtual ~Grouping() = default;

  /// The next row, from that of the first bookmark on. Earlier stages delivered `cut` of it.
  void Add(uint64_t length, uint64_t cut) { rows_.push_back({cut, length}); }
  /// Empty if it must first be given more rows, or, once own_steps() is known, all ranks' steps.
  virtual std::optional<std::vector<RowPiece>> Next() = 0;

  /// After the last step that Next gave. It refers to no row before this one's.
  const Bookmark& bookmark() const { return bookmark_; }
  /// What this rank's rows need; with `drop_last`, what they fill.
  const std::optional<uint64_t>& own_steps() const { return own_steps_; }
  void SetSteps(uint64_t steps) { steps_ = steps; }

 protected:
  Grouping(const MixOrder& order, const Bookmark& start);

  uint64_t told() const { return first_ + rows_.size(); }
  Range& TokensOf(uint64_t row) { return rows_[row - first_]; }
  void ForgetBefore(uint64_t row);

  const uint64_t end_;
  const uint64_t batch_size_;
  Bookmark bookmark_;
  std::optional<uint64_t> own_steps_;
  std::optional<uint64_t> steps_;

 private:
  uint64_t first_;
  std::deque<Range> rows_;
};

/// The most rows in a pool of buckets, but for a rank's last, which may have half as many more.
uint64_t MostPoolRows(const MixOrder& order);

/// `start` is at its step's first row. The order must outlive the results.
std::unique_ptr<Grouping> NewBatching(const MixOrder& order, const Bookmark& start);
std::unique_ptr<Grouping> NewPacking(const MixOrder& order, const Bookmark& start);
std::unique_ptr<Grouping> NewBuckets(const MixOrder& order, const Bookmark& start);

}  // namespace pqfeed
