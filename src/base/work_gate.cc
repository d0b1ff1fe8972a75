#include "base/work_gate.h"

#include <algorithm>

#include "base/cancel.h"

namespace pqfeed {

WorkGate::Pass::Pass(WorkGate& gate, Mode mode) : gate_(gate), mode_(mode) {
  std::unique_lock lock(gate.mutex_);
  if (mode == Mode::kShared) {
    while (gate.loners_ > 0 || gate.inside_ >= gate.places_) {
      WaitOrCancel(gate.changed_, lock);
    }
  } else {
    ++gate.loners_;
    try {
      while (gate.inside_ > 0) {
        WaitOrCancel(gate.changed_, lock);
      }
    } catch (...) {
      --gate.loners_;
      throw;
    }
  }
  ++gate.inside_;
}

WorkGate::Pass::~Pass() {
  const std::lock_guard lock(gate_.mutex_);
  --gate_.inside_;
  gate_.loners_ -= mode_ == Mode::kAlone ? 1 : 0;
  gate_.changed_.notify_all();
}

void WorkGate::SetPlaces(size_t places) {
  const std::lock_guard lock(mutex_);
  places_ = std::max<size_t>(places, 1);
  changed_.notify_all();
}

}  // namespace pqfeed
