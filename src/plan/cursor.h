#pragma once

#include <cstdint>

#include "plan/mix_order.h"
#include "plan/turns.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// A position in an order: the epoch, and the next step that one process delivers. A plain value.
class Cursor {
 public:
  /// At the start of the first epoch.
  explicit Cursor(const Order& order);
  /// At the start of what the stages before `state` left.
  Cursor(const Order& order, const LoaderState& state);
  explicit Cursor(const MixOrder& order);

  /// Only one without a history may go to another epoch.
  Cursor At(uint64_t epoch, uint64_t step) const;
  /// At the place of a state of this order.
  Cursor At(const LoaderState& saved) const;
  /// For those who take single samples, and so have no use for an empty last batch.
  Cursor WithoutEmptySteps() const;
  void Advance() { state_.step = turns_.After(state_.step, 1); }
  /// Packing and buckets find these as they read. A bookmark that lies ahead is of no use.
  void Learn(const Bookmark& bookmark, std::optional<uint64_t> steps);
  /// Records that the consumer has been told of the epoch's end.
  void Finish() { state_.finished = true; }

  /// At the same step of the same order.
  bool IsWith(const Cursor& other) const;
  /// Without LoaderState::pages, which takes I/O.
  LoaderState state() const;
  uint64_t epoch() const { return state_.epoch; }
  uint64_t step() const { return state_.step; }
  /// Those of the epoch's earlier stages.
  uint64_t earlier_steps() const;
  bool finished() const { return state_.finished; }
  bool at_end() const { return state_.step >= steps(); }
  /// No rank has a step left.
  bool epoch_is_over() const { return state_.finished || state_.step >= most_steps(); }
  /// The batches that this process has yet to deliver.
  uint64_t batches_left() const { return turns_.Count(state_.step, steps()); }

  const Turns& turns() const { return turns_; }
  uint64_t steps() const { return std::min(steps_, state_.steps.value_or(steps_)); }
  uint64_t most_steps() const { return std::min(most_steps_, state_.steps.value_or(most_steps_)); }
  /// Of all ranks, with those that are dropped; and of this one.
  uint64_t all_samples() const { return all_samples_; }
  uint64_t given_samples() const { return given_samples_; }
  uint64_t dropped_samples() const { return dropped_samples_; }

 private:
  LoaderState state_;
  Turns turns_;
  uint64_t steps_;
  uint64_t most_steps_;
  uint64_t all_samples_;
  uint64_t given_samples_;
  uint64_t dropped_samples_;
};

}  // namespace pqfeed
