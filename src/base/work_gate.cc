#include "base/work_gate.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/wait_times.h"

namespace pqfeed {

WorkGate::Pass::Pass(WorkGate& gate, Mode mode) : gate_(gate) {
  std::unique_lock lock(gate.mutex_);
  const auto place = gate.queue_.insert(gate.queue_.end(), this);
  const auto leave_queue = [&] {
    gate.queue_.erase(place);
    gate.WakeFirst();
  };
  try {
    while (gate.queue_.front() != this || gate.taken_alone_ ||
           gate.inside_ >= (mode == Mode::kAlone ? 1 : gate.places_)) {
      const uint64_t start = NowNanoseconds();
      WaitOrCancel(may_enter_, lock);
      if (gate.taken_alone_ || mode == Mode::kAlone ||
          gate.queue_.size() + gate.inside_ > gate.places_) {
        AddMemoryWait(NowNanoseconds() - start);  // not merely for its turn
      }
    }
  } catch (...) {
    leave_queue();
    throw;
  }
  ++gate.inside_;
  gate.taken_alone_ = mode == Mode::kAlone;
  leave_queue();
}

WorkGate::Pass::~Pass() {
  const std::lock_guard lock(gate_.mutex_);
  --gate_.inside_;
  gate_.taken_alone_ = false;
  gate_.WakeFirst();
}

void WorkGate::SetPlaces(size_t places) {
  const std::lock_guard lock(mutex_);
  places_ = std::max<size_t>(places, 1);
  WakeFirst();
}

void WorkGate::WakeFirst() {
  if (!queue_.empty() && !taken_alone_ && inside_ < places_) {
    queue_.front()->may_enter_.notify_one();
  }
}

}  // namespace pqfeed
