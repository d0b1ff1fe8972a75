#include "plan/progress.h"

#include <algorithm>
#include <utility>

namespace pqfeed {

void Progress::SetEpoch(uint64_t epoch) {
  const auto is_elsewhere = [&](const Loop* loop) {
    return loop == nullptr || loop->cursor().epoch() != epoch || loop->cursor().at_end();
  };
  if (is_elsewhere(followed_)) {
    followed_ = nullptr;
    reached_.reset();
  }
  std::erase_if(looks_, is_elsewhere);
  if (loaded_ && loaded_->epoch != epoch) {
    loaded_.reset();
  }
  next_epoch_ = epoch;
  chosen_ = true;
  ++choices_;
}

void Progress::Load(const LoaderState& saved, bool epoch_is_over) {
  followed_ = nullptr;
  reached_.reset();
  looks_.clear();
  loaded_ = saved;
  next_epoch_ = saved.epoch + (epoch_is_over ? 1 : 0);
  chosen_ = false;
  ++loads_;
  ++choices_;
}

std::optional<LoaderState> Progress::to_resume() const {
  return loaded_ && loaded_->epoch == next_epoch_ ? loaded_ : std::nullopt;
}

uint64_t Progress::epoch() const {
  if (!looks_.empty()) {
    return looks_.back()->cursor().epoch();
  }
  return is_under_way() ? followed_->cursor().epoch() : next_epoch_;
}

bool Progress::is_under_way() const {
  return followed_ != nullptr && !followed_->cursor().finished();
}

std::optional<LoaderState> Progress::position() const {
  if (!looks_.empty()) {
    return looks_.back()->cursor().state();
  }
  return reached_ ? reached_ : loaded_;
}

void Progress::Follow(const Loop& loop) {
  if (loop.loads_ != loads_) {
    return;  // a state has been loaded since, which is for the next loop
  }
  if (loop.is_look()) {
    std::erase(looks_, &loop);
    looks_.push_back(&loop);
    return;
  }
  looks_.clear();
  followed_ = &loop;
  reached_ = loop.cursor().state();
  // Merely being told of its end does not use up an epoch that was chosen after its last batch.
  const bool chosen_since = loop.cursor().finished() && loop.choices_ != choices_;
  if (next_epoch_ == loop.cursor().epoch() && !chosen_since) {
    ++next_epoch_;
    chosen_ = false;
    loaded_.reset();
  }
}

void Progress::Forget(const Loop& loop) {
  std::erase(looks_, &loop);
  followed_ = followed_ == &loop ? nullptr : followed_;
}

Loop::Loop(std::shared_ptr<Progress> progress, const Cursor& start, uint64_t look_steps)
    : progress_(std::move(progress)),
      cursor_(start.At(start.epoch(), start.step())),
      first_step_(start.step()),
      look_steps_(look_steps),
      loads_(progress_->loads_),
      choices_(progress_->choices_),
      number_(++progress_->loops_) {}

bool Loop::is_outdated() const {
  if (delivered_ > 0 || cursor_.finished()) {
    return false;
  }
  // A choice that was followed by a later loop was meant for that one.
  return choices_ == progress_->choices_ ? cursor_.epoch() != progress_->next_epoch_
                                         : number_ == progress_->loops_;
}

void Loop::Advance() {
  cursor_.Advance();
  cursor_.Learn(learnt_, std::nullopt);
  ++delivered_;
  progress_->Follow(*this);
}

void Loop::Learn(Bookmark bookmark, std::optional<uint64_t> steps) {
  cursor_.Learn(bookmark, steps);
  learnt_ = std::move(bookmark);
}

void Loop::SetDelivered(uint64_t steps) {
  steps = std::min(steps, cursor_.steps() - std::min(first_step_, cursor_.steps()));
  if (steps > delivered_ && !cursor_.finished()) {
    cursor_ = cursor_.At(cursor_.epoch(), first_step_ + steps);
    cursor_.Learn(learnt_, std::nullopt);
    delivered_ = steps;
    progress_->Follow(*this);
  }
}

void Loop::Finish() {
  if (!cursor_.finished()) {
    cursor_.Finish();
    progress_->Follow(*this);
  }
}

}  // namespace pqfeed
