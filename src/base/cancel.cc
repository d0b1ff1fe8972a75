#include "base/cancel.h"

#include <algorithm>
#include <thread>

#include "base/fail.h"

namespace pqfeed {
namespace {

constexpr std::chrono::nanoseconds kPollInterval = std::chrono::milliseconds(20);

thread_local const std::atomic<bool>* current_flag = nullptr;

}  // namespace

CancelScope::CancelScope(const std::atomic<bool>* flag) : outer_(current_flag) {
  current_flag = flag;
}

CancelScope::~CancelScope() { current_flag = outer_; }

const std::atomic<bool>* CancelScope::Current() { return current_flag; }

void ThrowIfCancelled() {
  if (current_flag != nullptr && current_flag->load(std::memory_order_relaxed)) {
    Fail(ErrorKind::kCancelled, "interrupted");
  }
}

void WaitOrCancel(std::condition_variable& changed, std::unique_lock<std::mutex>& lock) {
  ThrowIfCancelled();
  changed.wait_for(lock, kPollInterval);
}

void SleepOrCancel(std::chrono::nanoseconds duration) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + duration;
  for (auto now = Clock::now(); now < end; now = Clock::now()) {
    ThrowIfCancelled();
    std::this_thread::sleep_until(std::min(end, now + kPollInterval));
  }
}

}  // namespace pqfeed
