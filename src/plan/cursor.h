#pragma once

#include <cstdint>

#include "plan/order.h"
#include "plan/turns.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// A position in an order: the epoch, and the next step that one process delivers. A plain value.
class Cursor {
 public:
  /// At the start of the first epoch.
  explicit Cursor(const Order& order);
  /// Where `saved` left off, in the order that it was saved in. Throws as OrderToResume does, and
  /// if the state cannot tell whether this rank has taken a step that the saving rank lacks.
  Cursor(const DatasetInfo& dataset, const LoaderOptions& options, const LoaderState& saved);

  Cursor At(uint64_t epoch, uint64_t step) const;
  /// For those who take single samples, and so have no use for an empty last batch.
  Cursor WithoutEmptySteps() const;
  void Advance() { state_.step = turns_.After(state_.step, 1); }
  /// Records that the consumer has been told of the epoch's end.
  void Finish() { state_.finished = true; }

  /// Without LoaderState::pages, which takes I/O.
  LoaderState state() const;
  uint64_t epoch() const { return state_.epoch; }
  uint64_t step() const { return state_.step; }
  bool finished() const { return state_.finished; }
  bool at_end() const { return state_.step >= steps_; }
  /// No rank has a step left.
  bool epoch_is_over() const { return state_.finished || state_.step >= most_steps_; }
  /// The batches that this process has yet to deliver.
  uint64_t batches_left() const { return turns_.Count(state_.step, steps_); }

  const Turns& turns() const { return turns_; }
  uint64_t steps() const { return steps_; }
  uint64_t most_steps() const { return most_steps_; }
  uint64_t dropped_samples() const { return dropped_samples_; }

 private:
  LoaderState state_;
  Turns turns_;
  uint64_t steps_;
  uint64_t most_steps_;
  uint64_t given_samples_;
  uint64_t dropped_samples_;
};

}  // namespace pqfeed
