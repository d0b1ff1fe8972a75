#include "engine/grants.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace pqfeed {

bool Grants::Fits(uint64_t Amount::* kind, const Grant& grant, Amount wanted,
                  bool essential) const {
  const uint64_t others = granted_.*kind - grant.held_.*kind;
  return wanted.*kind <= grant.held_.*kind || others + wanted.*kind <= room_.*kind ||
         (essential && others == 0);
}

void Grants::Set(Grant& grant, Amount amount) {
  granted_.memory += amount.memory - grant.held_.memory;
  granted_.reading += amount.reading - grant.held_.reading;
  grant.held_ = amount;
}

void Grants::ServeAndUnlock(Lock& lock) {
  std::vector<std::function<void()>> served;
  for (; !waiting_.empty(); waiting_.erase(waiting_.begin())) {
    Grant& oldest = *waiting_.begin()->second;
    if (!Fits(&Amount::memory, oldest, oldest.wanted_, true) ||
        !Fits(&Amount::reading, oldest, oldest.wanted_, true)) {
      break;
    }
    Set(oldest, oldest.wanted_);
    oldest.waiting_ = false;
    ++served_;
    served.push_back(std::move(oldest.wake_));
  }
  lock.unlock();
  for (const auto& wake : served) {
    wake();
  }
}

void Grants::SetRoom(Amount room) {
  Lock lock(mutex_);
  room_ = room;
  ServeAndUnlock(lock);
}

bool Grants::TryRaise(Grant& grant, Amount wanted, uint64_t priority, bool essential) {
  if (wanted.memory <= grant.known_.memory && wanted.reading <= grant.known_.reading) {
    return true;
  }
  const Lock lock(mutex_);
  const Amount held = grant.known_ = grant.held_;
  if (!waiting_.empty() && waiting_.begin()->first < PlaceOf(priority) && held.memory == 0 &&
      held.reading == 0) {
    const Grant& older = *waiting_.begin()->second;
    if (wanted.reading > 0 || !Fits(&Amount::memory, older, older.wanted_, true)) {
      return false;
    }
  }
  if (!Fits(&Amount::memory, grant, wanted, essential) ||
      !Fits(&Amount::reading, grant, wanted, essential)) {
    return false;
  }
  grant.known_ = {std::max(held.memory, wanted.memory), std::max(held.reading, wanted.reading)};
  grant.asked_ = true;
  Set(grant, grant.known_);
  return true;
}

void Grants::Lower(Grant& grant, Amount most) {
  if (!grant.asked_) {
    return;
  }
  Lock lock(mutex_);
  if (std::exchange(grant.waiting_, false)) {  // its queue was cancelled
    waiting_.erase(grant.place_);
  }
  grant.known_ = {std::min(grant.held_.memory, most.memory),
                  std::min(grant.held_.reading, most.reading)};
  grant.asked_ = grant.known_.memory + grant.known_.reading > 0;
  Set(grant, grant.known_);
  ServeAndUnlock(lock);
}

void Grants::Wait(Grant& grant, Amount wanted, JobQueue& queue, uint64_t priority,
                  JobQueue::Job job) {
  Lock lock(mutex_);
  Set(grant, grant.known_ = {});
  const bool for_memory = !Fits(&Amount::memory, grant, wanted, true) || wanted.reading == 0;
  const auto suspension = queue.Suspend(
      priority, for_memory ? JobQueue::Cause::kMemory : JobQueue::Cause::kStorage, std::move(job));
  grant.wanted_ = wanted;
  grant.wake_ = suspension->Event();
  grant.waiting_ = grant.asked_ = true;
  grant.place_ = waiting_.emplace(PlaceOf(priority), &grant);
  ServeAndUnlock(lock);
  suspension->Arm();
}

}  // namespace pqfeed
