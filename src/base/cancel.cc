#include "base/cancel.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/fail.h"

namespace pqfeed {
namespace {

constexpr std::chrono::nanoseconds kPollInterval = std::chrono::milliseconds(20);

thread_local const std::atomic<bool>* current_flag = nullptr;

thread_local const std::function<void()>* current_poll = nullptr;

}  // namespace

CancelScope::CancelScope(const std::atomic<bool>* flag, const std::function<void()>* poll)
    : outer_(std::exchange(current_flag, flag)), outer_poll_(std::exchange(current_poll, poll)) {}

CancelScope::~CancelScope() {
  current_flag = outer_;
  current_poll = outer_poll_;
}

bool PollForCancel() {
  if (current_poll != nullptr) {
    (*current_poll)();
  }
  return current_flag != nullptr && *current_flag;
}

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
