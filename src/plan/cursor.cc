#include "plan/cursor.h"

#include <algorithm>

#include "plan/stages.h"
#include "plan/state.h"

namespace pqfeed {

Cursor::Cursor(const Order& order)
    : state_(InitialState(order)),
      turns_(order.turns()),
      steps_(order.steps()),
      most_steps_(order.most_steps()),
      all_samples_(order.length()),
      given_samples_(order.given_samples()),
      dropped_samples_(order.dropped_samples()) {}

Cursor::Cursor(const Order& order, const LoaderState& state) : Cursor(order) {
  state_.epoch = state.epoch;
  state_.history = state.history;
}

Cursor::Cursor(const MixOrder& order)
    : state_(order.start()),
      turns_{order.options().stride, order.options().turn_steps},
      steps_(order.steps()),
      most_steps_(order.most_steps()),
      all_samples_(order.length()),
      given_samples_(RanksMoveApart(order.options()) ? steps_ : order.RowsBefore(steps_)),
      dropped_samples_(order.dropped_samples()) {}

Cursor Cursor::At(uint64_t epoch, uint64_t step) const {
  Cursor moved = *this;
  if (epoch != state_.epoch || step < state_.bookmark.step) {
    moved.state_.bookmark = {};
  }
  if (epoch != state_.epoch) {
    moved.state_.steps.reset();
  }
  moved.state_.epoch = epoch;
  moved.state_.step = step;
  moved.state_.finished = false;
  return moved;
}

Cursor Cursor::At(const LoaderState& saved) const {
  Cursor moved = At(saved.epoch, saved.step);
  moved.Learn(saved.bookmark, saved.steps);
  if (saved.finished) {
    moved.state_.step =
        moved.steps() == Loader::kUnknownSteps ? saved.step : std::max(saved.step, moved.steps());
    moved.Finish();
  }
  return moved;
}

void Cursor::Learn(const Bookmark& bookmark, std::optional<uint64_t> steps) {
  if (bookmark.step <= state_.step && bookmark.step >= state_.bookmark.step) {
    state_.bookmark = bookmark;
  }
  state_.steps = steps ? steps : state_.steps;
}

bool Cursor::IsWith(const Cursor& other) const {
  return epoch() == other.epoch() && step() == other.step() && HaveSameOrder(state_, other.state_);
}

uint64_t Cursor::earlier_steps() const { return StepsIn(state_.history); }

Cursor Cursor::WithoutEmptySteps() const {
  Cursor shorter = *this;
  shorter.steps_ = std::min(steps_, given_samples_);
  return shorter;
}

LoaderState Cursor::state() const {
  LoaderState state = state_;
  state.ended_early = state.step > 0 && at_end() && state.step < most_steps();
  return state;
}

}  // namespace pqfeed
