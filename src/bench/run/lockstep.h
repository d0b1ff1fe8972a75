#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>

namespace pqfeed {

/// Keeps the accelerators of a process in step, and stops them together. Thread-safe.
class Lockstep {
 public:
  /// Called by the last to arrive, while the others wait. It is told whether this process wants to
  /// stop, and returns whether the job does.
  using Meeting = std::function<bool(bool stop)>;

  Lockstep(size_t parties, Meeting meeting);

  /// Waits for all parties. False if the step does not count and the epoch is over.
  bool Arrive();
  /// Ends early on Stop or Abort.
  void Sleep(std::chrono::nanoseconds duration);

  /// Ends the epoch at the next meeting.
  void Stop();
  /// Ends it without a meeting. The first error is kept.
  void Abort(std::exception_ptr error);
  std::exception_ptr error() const;
  uint64_t steps() const;

 private:
  const size_t parties_;
  const Meeting meeting_;
  mutable std::mutex mutex_;
  std::condition_variable met_;
  std::condition_variable stopping_;
  size_t arrived_ = 0;
  uint64_t steps_ = 0;
  bool stop_wanted_ = false;
  bool over_ = false;
  std::exception_ptr error_;
};

}  // namespace pqfeed
