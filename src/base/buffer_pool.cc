#include "base/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// The heap recycles smaller blocks well enough.
constexpr size_t kSmallestPooled = 2 * kKiB;
constexpr size_t kSlabBytes = 64 * kKiB;
/// Smaller reads gain little from huge pages.
constexpr size_t kSmallestInHugePages = 16 * kKiB;
/// Each size of block takes a whole huge page.
constexpr uint64_t kLeastBudgetForHugePages = 512 * kMiB;

size_t CapacityFor(size_t size) {
  return size < kSmallestPooled ? size : RoundUp(size, std::bit_floor(size) / 8);
}

}  // namespace

struct BufferPool::Slab {
  Reservation charge;
  Buffer buffer;
  /// The size of its blocks, plus one in huge pages.
  uint64_t kind = 0;
  std::vector<std::byte*> free;
  size_t in_use = 0;
  Slabs::iterator open_at;
  Slabs::iterator idle_at;
};

struct BufferPool::Lease {
  ~Lease() {
    if (slab != nullptr) {
      pool->Return(*slab, block);
    }
  }

  BufferPool* pool = nullptr;
  Slab* slab = nullptr;
  std::byte* block = nullptr;
};

BufferPool::BufferPool(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}

BufferPool::~BufferPool() {
  while (!idle_.empty()) {
    RemoveOldest();
  }
}

size_t BufferPool::ChargeFor(size_t size) { return Buffer::Footprint(CapacityFor(size)); }

bool BufferPool::Reuse(uint64_t kind, Lease& lease) {
  const uint64_t largest = kind < kSlabBytes || kind % 2 == 1 ? kind : kind + kind / 4;
  for (auto open = open_.lower_bound(kind); open != open_.end() && open->first <= largest; ++open) {
    if (open->second.empty()) {
      continue;
    }
    Slab& slab = *open->second.front();
    if (slab.in_use++ == 0) {
      idle_.erase(slab.idle_at);
      idle_bytes_ -= slab.buffer.size();
    }
    lease.slab = &slab;
    lease.block = slab.free.back();
    slab.free.pop_back();
    if (slab.free.empty()) {
      open->second.pop_front();
    }
    return true;
  }
  return false;
}

SharedMemory BufferPool::Take(size_t size, bool huge) {
  if (size < kSmallestPooled) {
    Reservation charge(budget_, ChargeFor(size));
    const auto own = std::make_shared<std::pair<Reservation, Buffer>>(std::move(charge), size);
    return {own->second.span(), own};
  }
  huge = huge && size >= kSmallestInHugePages && size < kHugePage &&
         budget_->limit() >= kLeastBudgetForHugePages;
  const size_t capacity = huge ? std::bit_ceil(size) : CapacityFor(size);
  const uint64_t kind = capacity + (huge ? 1 : 0);
  const auto lease = std::make_shared<Lease>();
  lease->pool = this;
  if (const std::lock_guard lock(mutex_); Reuse(kind, *lease)) {
    return {{lease->block, size}, lease};
  }
  const size_t slab_bytes = RoundUp(huge ? kHugePage : kSlabBytes, capacity);
  auto slab = std::make_unique<Slab>(Reservation(budget_, slab_bytes), Buffer(slab_bytes), kind);
  for (size_t offset = slab_bytes - capacity; offset > 0; offset -= capacity) {
    slab->free.push_back(slab->buffer.data() + offset);
  }
  slab->in_use = 1;
  lease->block = slab->buffer.data();
  lease->slab = slab.release();
  if (!lease->slab->free.empty()) {
    const std::lock_guard lock(mutex_);
    lease->slab->open_at = open_[kind].insert(open_[kind].begin(), lease->slab);
  }
  return {{lease->block, size}, lease};
}

void BufferPool::SetIdleLimit(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  idle_limit_ = bytes;
}

std::unique_ptr<BufferPool::Slab> BufferPool::RemoveOldest() {
  std::unique_ptr<Slab> slab(idle_.front());
  idle_.pop_front();
  idle_bytes_ -= slab->buffer.size();
  open_[slab->kind].erase(slab->open_at);
  return slab;
}

bool BufferPool::FreeOne() {
  std::unique_ptr<Slab> oldest;  // unmapped after the lock is released
  const std::lock_guard lock(mutex_);
  oldest = idle_.empty() ? nullptr : RemoveOldest();
  return oldest != nullptr;
}

void BufferPool::Return(Slab& slab, std::byte* block) {
  std::vector<std::unique_ptr<Slab>> surplus;  // unmapped after the lock is released
  const std::lock_guard lock(mutex_);
  Slabs& open = open_[slab.kind];
  if (slab.free.empty()) {
    slab.open_at = open.insert(open.begin(), &slab);
  } else {
    open.splice(open.begin(), open, slab.open_at);
  }
  slab.free.push_back(block);
  if (--slab.in_use == 0) {
    slab.idle_at = idle_.insert(idle_.end(), &slab);
    idle_bytes_ += slab.buffer.size();
  }
  while (idle_bytes_ > idle_limit_) {
    surplus.push_back(RemoveOldest());
  }
}

}  // namespace pqfeed
