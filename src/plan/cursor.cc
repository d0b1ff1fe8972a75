#include "plan/cursor.h"

#include <algorithm>

#include "base/fail.h"
#include "plan/state.h"

namespace pqfeed {

Cursor::Cursor(const Order& order)
    : state_(InitialState(order)),
      turns_(order.turns()),
      steps_(order.steps()),
      most_steps_(order.most_steps()),
      given_samples_(order.given_samples()),
      dropped_samples_(order.dropped_samples()) {}

Cursor::Cursor(const DatasetInfo& dataset, const LoaderOptions& options, const LoaderState& saved)
    : Cursor(OrderToResume(dataset, options, saved)) {
  if (saved.ended_early && !saved.finished && saved.step < std::min(steps_, given_samples_)) {
    Fail(ErrorKind::kUsage,
         "cannot resume: the state was saved by a rank that had taken all of its ", saved.step,
         " steps, and does not say whether rank ", options.rank,
         " had taken its last; load this rank's own state, save after the loop has ended, or use "
         "even_steps");
  }
  state_.epoch = saved.epoch;
  state_.step = saved.finished ? std::max(saved.step, steps_) : saved.step;
  state_.finished = saved.finished;
}

Cursor Cursor::At(uint64_t epoch, uint64_t step) const {
  Cursor moved = *this;
  moved.state_.epoch = epoch;
  moved.state_.step = step;
  moved.state_.finished = false;
  return moved;
}

Cursor Cursor::WithoutEmptySteps() const {
  Cursor shorter = *this;
  shorter.steps_ = std::min(steps_, given_samples_);
  return shorter;
}

LoaderState Cursor::state() const {
  LoaderState state = state_;
  state.ended_early = state.step > 0 && at_end() && state.step < most_steps_;
  return state;
}

}  // namespace pqfeed
