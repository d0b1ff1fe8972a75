#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "engine/executor.h"

namespace pqfeed {

/// Grants memory to jobs before they use it, oldest first. Thread-safe.
///
/// Between jobs, all that a reader holds can be evicted. A job waits for a grant only while it
/// holds nothing, so every job that has one can finish. One that is alone is granted whatever it
/// asks, and the budget then refuses only what really does not fit.
class Grants {
 public:
  struct Amount {
    uint64_t memory = 0;
    /// Bytes in flight from storage, of which more than a certain amount gain nothing.
    uint64_t reading = 0;
  };

  class Grant;
  /// By round and then by priority. Consumers' priorities cannot be compared, so without rounds one
  /// could keep another waiting for ever.
  using Line = std::multimap<std::pair<uint64_t, uint64_t>, Grant*>;

  /// One job's. It must hold nothing when it is destroyed.
  class Grant {
    friend class Grants;
    Amount held_;
    Amount wanted_;
    std::function<void()> wake_;
    bool waiting_ = false;
    Line::iterator place_;
    /// These two are the job's own, so that it can tell without the lock that it has enough.
    Amount known_;
    bool asked_ = false;
  };

  void SetRoom(Amount room);
  /// Unless the amount is `essential`, being alone is no reason to get it.
  bool TryRaise(Grant& grant, Amount wanted, uint64_t priority, bool essential = true);
  void Lower(Grant& grant, Amount most);
  void Release(Grant& grant) { Lower(grant, {}); }
  /// Releases what it holds, and runs `job` once it holds `wanted`.
  void Wait(Grant& grant, Amount wanted, JobQueue& queue, uint64_t priority, JobQueue::Job job);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // These need mutex_.
  Line::key_type PlaceOf(uint64_t priority) const { return {served_ / 4, priority}; }
  bool Fits(uint64_t Amount::* kind, const Grant& grant, Amount wanted, bool essential) const;
  void Set(Grant& grant, Amount amount);
  void ServeAndUnlock(Lock& lock);

  std::mutex mutex_;
  Amount room_{UINT64_MAX, UINT64_MAX};
  Amount granted_;
  Line waiting_;
  uint64_t served_ = 0;
};

}  // namespace pqfeed
