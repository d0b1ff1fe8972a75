#include "engine/batch_pool.h"

#include <utility>

#include "pqfeed/error.h"

namespace pqfeed {

/// Puts a shared_ptr's control block inside the entry. Freeing that block is the last thing that a
/// shared_ptr does, so it is the moment at which the entry can go home.
template <typename T>
struct BatchPool::EntryAllocator {
  using value_type = T;

  explicit EntryAllocator(Entry* lent) : entry(lent) {}
  template <typename Other>
  explicit EntryAllocator(const EntryAllocator<Other>& other) : entry(other.entry) {}

  T* allocate(size_t /*count*/) {
    static_assert(sizeof(T) <= sizeof(entry->control_block));
    return reinterpret_cast<T*>(entry->control_block);
  }
  void deallocate(T* /*block*/, size_t /*count*/) {
    std::unique_ptr<Entry> owned(entry);
    if (const auto pool = owned->pool.lock()) {
      pool->Keep(std::move(owned));
    }
  }

  Entry* entry;
};

BatchPool::Entry::Entry(BatchPool& home)
    : batch(home.format_, home.rows_), pool(home.weak_from_this()) {
  if (home.budget_) {
    charge = Reservation(home.budget_);
    batch.on_resize = [this](uint64_t bytes) { charge.Resize(bytes); };
  }
}

BatchPool::BatchPool(std::shared_ptr<const BatchFormat> format, size_t rows,
                     std::shared_ptr<MemoryBudget> budget)
    : format_(std::move(format)), rows_(rows), budget_(std::move(budget)) {}

void BatchPool::SetCapacity(size_t capacity, uint64_t bytes) {
  std::vector<std::unique_ptr<Entry>> surplus;  // freed after the lock is released
  const std::lock_guard lock(mutex_);
  capacity_ = capacity;
  idle_bytes_ = bytes;
  idle_.reserve(capacity);
  for (; !idle_.empty() && idle_.size() + taken_ > capacity; idle_.pop_back()) {
    surplus.push_back(std::move(idle_.back()));
  }
}

std::unique_ptr<BatchPool::Entry> BatchPool::Take(uint64_t most_bytes) {
  std::unique_ptr<Entry> entry;
  std::unique_lock lock(mutex_);
  ++taken_;
  if (!idle_.empty()) {
    entry = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  return entry && entry->batch.bytes() <= most_bytes ? std::move(entry)
                                                     : std::make_unique<Entry>(*this);
}

void BatchPool::Leave(Entry& entry) {
  if (budget_) {
    entry.charge.Resize(0);
  }
  const std::lock_guard lock(mutex_);
  --taken_;
}

std::shared_ptr<const Batch> BatchPool::Lend(std::unique_ptr<Entry> entry) {
  Leave(*entry);
  Entry* lent = entry.release();
  return {&lent->batch, [](const Batch*) {}, EntryAllocator<std::byte>(lent)};
}

void BatchPool::Abandon(std::unique_ptr<Entry> entry, bool whole) {
  Leave(*entry);
  if (whole) {
    Keep(std::move(entry));
  }
}

void BatchPool::Keep(std::unique_ptr<Entry> entry) {
  try {
    entry->batch.charge()(0);
  } catch (const Error&) {
    return;  // there is no room to keep it
  }
  const std::lock_guard lock(mutex_);
  if ((keeps_all_ || idle_.size() + taken_ < capacity_) &&
      idle_.size() * entry->batch.bytes() <= idle_bytes_) {
    idle_.push_back(std::move(entry));
  }
}

}  // namespace pqfeed
