#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace pqfeed {

/// While it lives, setting `flag` makes this thread's reads and waits throw kCancelled.
/// It is per thread so that the request also reaches reads that Arrow makes on our behalf.
class CancelScope {
 public:
  /// `poll` may set the flag, or throw. See PollForCancel.
  explicit CancelScope(const std::atomic<bool>* flag, const std::function<void()>* poll = nullptr);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;

  /// This thread's flag, to hand on to threads that it starts. May be null.
  static const std::atomic<bool>* Current();

 private:
  const std::atomic<bool>* outer_;
  const std::function<void()>* outer_poll_;
};

void ThrowIfCancelled();
/// Runs the scope's `poll`, which may do anything, so the caller must hold no lock. Returns the
/// flag.
bool PollForCancel();

/// One bounded wait, to be called in a loop that checks its own condition.
void WaitOrCancel(std::condition_variable& changed, std::unique_lock<std::mutex>& lock);

void SleepOrCancel(std::chrono::nanoseconds duration);

}  // namespace pqfeed
