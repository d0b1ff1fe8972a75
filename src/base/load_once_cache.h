#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/wait_times.h"

namespace pqfeed {

/// A least-recently-used cache in which concurrent misses on a key wait for one load.
/// Thread-safe. A value that someone holds is never evicted. Failures are not cached: after one,
/// the next waiter loads. Values report their size with `uint64_t cost() const`, and the owner
/// decides when to evict, which lets it do so before a load rather than after.
/// A wait for a load counts as waiting for storage, in the proportion that the load did.
template <typename Value>
class LoadOnceCache {
 public:
  using Key = uint64_t;
  using Pointer = std::shared_ptr<Value>;

  template <typename Load>
  Pointer Get(Key key, const Load& load) {
    uint64_t waited_ns = 0;
    std::unique_lock lock(mutex_);
    for (auto found = entries_.find(key); found != entries_.end(); found = entries_.find(key)) {
      if (found->second.value) {
        ++hits_;
        if (waited_ns > 0) {
          AddStorageWait(
              static_cast<uint64_t>(static_cast<double>(waited_ns) * found->second.storage_share));
        }
        order_.splice(order_.end(), order_, found->second.place);
        return found->second.value;
      }
      const uint64_t start = NowNanoseconds();
      WaitOrCancel(loaded_, lock);
      waited_ns += NowNanoseconds() - start;
    }
    ++misses_;
    entries_.emplace(key, Entry{});
    lock.unlock();

    const uint64_t start = NowNanoseconds();
    const uint64_t storage_start = ThreadStorageNanoseconds();
    Pointer value;
    try {
      value = load();
    } catch (...) {
      lock.lock();
      entries_.erase(key);
      loaded_.notify_all();
      throw;
    }
    const uint64_t cost = value->cost() + 1;  // never free, so that Trim(0) empties the cache
    const double storage_share = static_cast<double>(ThreadStorageNanoseconds() - storage_start) /
                                 static_cast<double>(NowNanoseconds() - start + 1);
    lock.lock();
    entries_[key] = {value, cost, order_.insert(order_.end(), key), storage_share};
    bytes_ += cost;
    loaded_.notify_all();
    return value;
  }

  /// Null unless the value is there. It counts as no look-up.
  Pointer Find(Key key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.value;
  }

  /// Evicts idle values, oldest first, while the cache holds more than `bytes` and also more than
  /// `entries`, loads in flight included.
  void Trim(uint64_t bytes, size_t entries = 0) {
    while (bytes_ > bytes && EvictIfOver(bytes, entries)) {
    }
  }

  /// False if no value is idle.
  bool EvictOne() { return EvictIfOver(0, 0); }

  /// Those who hold the value keep it.
  void Erase(Key key) {
    Pointer victim;  // dies after the lock is released
    const std::lock_guard lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end() && found->second.value) {
      victim = Remove(found);
    }
  }

  /// For a value that was found by other means.
  void CountHit() { ++hits_; }

  uint64_t bytes() const { return bytes_; }
  uint64_t hits() const { return hits_; }
  uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    Pointer value;  // null while loading
    uint64_t cost = 0;
    std::list<Key>::iterator place;
    double storage_share = 0;
  };
  using Entries = std::unordered_map<Key, Entry>;

  bool EvictIfOver(uint64_t bytes, size_t entries) {
    Pointer victim;  // dies after the lock is released
    const std::lock_guard lock(mutex_);
    if (bytes_ <= bytes || entries_.size() <= entries) {
      return false;
    }
    for (const Key key : order_) {
      if (const auto found = entries_.find(key); found->second.value.use_count() == 1) {
        victim = Remove(found);
        return true;
      }
    }
    return false;
  }

  Pointer Remove(Entries::iterator entry) {
    Pointer value = std::move(entry->second.value);
    bytes_ -= entry->second.cost;
    order_.erase(entry->second.place);
    entries_.erase(entry);
    return value;
  }

  std::mutex mutex_;
  std::condition_variable loaded_;
  Entries entries_;
  std::list<Key> order_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> hits_ = 0;
  std::atomic<uint64_t> misses_ = 0;
};

}  // namespace pqfeed
