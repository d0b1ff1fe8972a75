#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace pqfeed {

/// While it lives, setting `flag` makes this thread's reads and waits throw kCancelled.
/// It is per thread so that the request also reaches reads that Arrow makes on our behalf.
class CancelScope {
 public:
  explicit CancelScope(const std::atomic<bool>* flag);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;

  /// This thread's flag, to hand on to threads that it starts. May be null.
  static const std::atomic<bool>* Current();

 private:
  const std::atomic<bool>* outer_;
};

void ThrowIfCancelled();

/// One bounded wait, to be called in a loop that checks its own condition.
void WaitOrCancel(std::condition_variable& changed, std::unique_lock<std::mutex>& lock);

void SleepOrCancel(std::chrono::nanoseconds duration);

}  // namespace pqfeed
