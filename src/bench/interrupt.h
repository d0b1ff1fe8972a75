#pragma once

#include <atomic>

namespace pqfeed {

/// From now on Ctrl-C and SIGTERM set the flag. Another Ctrl-C, two seconds or more after the
/// first, ends the process at once.
void CatchInterrupts();
const std::atomic<bool>& InterruptFlag();
inline bool Interrupted() { return InterruptFlag().load(); }

/// Records that threads which cannot be interrupted were left running, so the process must end
/// with _exit.
void AbandonWorkers();
bool WorkersAbandoned();

}  // namespace pqfeed
