#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>

namespace pqfeed {

/// Bounds how many threads work at once, and lets one ask to work alone. Thread-safe.
/// Threads enter in the order they came, so slices of a file are still read in file order.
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
    friend class WorkGate;
    WorkGate& gate_;
    std::condition_variable may_enter_;
  };

  void SetPlaces(size_t places);

 private:
  /// Waking all who wait would, with hundreds of workers, take longer than their work.
  void WakeFirst();

  std::mutex mutex_;
  size_t places_ = 1;
  size_t inside_ = 0;
  bool taken_alone_ = false;
  std::list<Pass*> queue_;
};

}  // namespace pqfeed
