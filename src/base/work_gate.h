#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace pqfeed {

/// Bounds how many threads work at once, and lets one ask to work alone. Thread-safe.
class WorkGate {
 public:
  enum class Mode { kShared, kAlone };

  /// Waits, unless cancelled, and holds a place until dropped.
  class Pass {
   public:
    Pass(WorkGate& gate, Mode mode);
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

   private:
    WorkGate& gate_;
    Mode mode_;
  };

  void SetPlaces(size_t places);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t places_ = 1;
  size_t inside_ = 0;
  /// Threads that are alone inside or wait to be. Others give way to them.
  size_t loners_ = 0;
};

}  // namespace pqfeed
