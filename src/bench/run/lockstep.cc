#include "bench/run/lockstep.h"

#include <utility>

namespace pqfeed {

Lockstep::Lockstep(size_t parties, Meeting meeting)
    : parties_(parties), meeting_(std::move(meeting)) {}

bool Lockstep::Arrive() {
  std::unique_lock lock(mutex_);
  const uint64_t step = steps_;
  if (!over_ && ++arrived_ == parties_) {
    const bool stop_wanted = stop_wanted_;
    lock.unlock();
    const bool stop = meeting_(stop_wanted);
    lock.lock();
    arrived_ = 0;
    over_ = over_ || stop;
    steps_ += over_ ? 0 : 1;
    met_.notify_all();
  }
  met_.wait(lock, [&] { return over_ || steps_ > step; });
  return steps_ > step;
}

void Lockstep::Sleep(std::chrono::nanoseconds duration) {
  std::unique_lock lock(mutex_);
  stopping_.wait_for(lock, duration, [this] { return stop_wanted_; });
}

void Lockstep::Stop() {
  const std::lock_guard lock(mutex_);
  stop_wanted_ = true;
  stopping_.notify_all();
}

void Lockstep::Abort(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!error_) {
    error_ = std::move(error);
  }
  stop_wanted_ = over_ = true;
  stopping_.notify_all();
  met_.notify_all();
}

std::exception_ptr Lockstep::error() const {
  const std::lock_guard lock(mutex_);
  return error_;
}

uint64_t Lockstep::steps() const {
  const std::lock_guard lock(mutex_);
  return steps_;
}

}  // namespace pqfeed
