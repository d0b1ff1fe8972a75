#include "engine/read_ahead.h"

#include <utility>

namespace pqfeed {

// One thread does it for all, so that nobody waits for a turn.
void ReadAhead::Report(const Progress& progress) {
  std::unique_lock lock(mutex_);
  latest_ = progress.position >= latest_.position ? progress : latest_;
  is_new_ = true;
  if (std::exchange(advancing_, true)) {
    return;
  }
  while (std::exchange(is_new_, false)) {
    const Progress now = latest_;
    lock.unlock();
    Advance(now);
    lock.lock();
  }
  advancing_ = false;
}

}  // namespace pqfeed
