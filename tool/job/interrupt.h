#pragma once

#include <atomic>
#include <memory>
#include <tuple>

namespace pqfeed {

/// From now on Ctrl-C and SIGTERM set the flag. Another Ctrl-C, two seconds or more after the
/// first, ends the process at once.
void CatchInterrupts();
const std::atomic<bool>& InterruptFlag();
inline bool Interrupted() { return InterruptFlag().load(); }

/// Whether the process must end with _exit, since threads are still at work.
inline std::atomic<bool> threads_abandoned = false;

/// Leaves an object, and the threads that it owns, to the end of the process. Joining them could
/// take long: Arrow cannot be stopped inside a row group.
template <typename Object>
void Abandon(std::unique_ptr<Object> object) {
  std::ignore = object.release();
  threads_abandoned = true;
}

}  // namespace pqfeed
