#include "base/buffer_pool.h"

#include <algorithm>
#include <atomic>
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
/// For a huge page for each size of block, and for each thread's recent blocks.
constexpr uint64_t kAmpleBudget = 512 * kMiB;
constexpr size_t kLargestRecent = 128 * kKiB;
constexpr size_t kMostRecent = 8;

/// The largest kind of block that will do in place of this one.
uint64_t LargestFor(uint64_t kind) {
  return kind < kSlabBytes || kind % 2 == 1 ? kind : kind + kind / 4;
}

size_t CapacityFor(size_t size) {
  return size < kSmallestPooled ? size : RoundUp(size, std::bit_floor(size) / 8);
}

/// Whole huge pages, of which little is left over.
size_t HugeSlabFor(size_t capacity) {
  return RoundUp(capacity * std::clamp<size_t>(16 * kMiB / capacity, 1, 8), kHugePage);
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
    if (block.slab != nullptr) {
      pool->Free(block);
    }
  }

  BufferPool* pool = nullptr;
  Block block;
};

BufferPool::BufferPool(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}

BufferPool::~BufferPool() {
  ReturnRecent();
  while (!idle_.empty()) {
    RemoveOldest();
  }
}

size_t BufferPool::ChargeFor(size_t size) { return Buffer::Footprint(CapacityFor(size)); }

BufferPool::Recent& BufferPool::RecentOfThread() {
  static std::atomic<size_t> threads = 0;
  thread_local const size_t own = threads++;
  return recent_[own % recent_.size()];
}

bool BufferPool::ReuseRecent(uint64_t kind, Lease& lease) {
  Recent& recent = RecentOfThread();
  const std::lock_guard lock(recent.mutex);
  const auto found = std::find_if(recent.blocks.rbegin(), recent.blocks.rend(), [&](Block block) {
    return block.slab->kind >= kind && block.slab->kind <= LargestFor(kind);
  });
  if (found == recent.blocks.rend()) {
    return false;
  }
  lease.block = *found;
  recent.blocks.erase(std::next(found).base());
  return true;
}

void BufferPool::Free(Block block) {
  if (block.slab->kind <= kLargestRecent && budget_->limit() >= kAmpleBudget) {
    Recent& recent = RecentOfThread();
    const std::lock_guard lock(recent.mutex);
    recent.blocks.push_back(block);
    if (recent.blocks.size() <= kMostRecent) {
      return;
    }
    block = recent.blocks.front();
    recent.blocks.erase(recent.blocks.begin());
  }
  Return(block);
}

void BufferPool::ReturnRecent() {
  for (Recent& recent : recent_) {
    std::unique_lock lock(recent.mutex);
    const std::vector<Block> blocks = std::exchange(recent.blocks, {});
    lock.unlock();
    std::ranges::for_each(blocks, [this](Block block) { Return(block); });
  }
}

bool BufferPool::Reuse(uint64_t kind, Lease& lease) {
  const uint64_t largest = LargestFor(kind);
  for (auto open = open_.lower_bound(kind); open != open_.end() && open->first <= largest; ++open) {
    if (open->second.empty()) {
      continue;
    }
    Slab& slab = *open->second.front();
    if (slab.in_use++ == 0) {
      idle_.erase(slab.idle_at);
      idle_bytes_ -= slab.buffer.size();
    }
    lease.block = {&slab, slab.free.back()};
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
  huge =
      huge && size >= kSmallestInHugePages && size < kHugePage && budget_->limit() >= kAmpleBudget;
  const size_t capacity = huge ? std::bit_ceil(size) : CapacityFor(size);
  const uint64_t kind = capacity + (huge ? 1 : 0);
  const auto lease = std::make_shared<Lease>();
  lease->pool = this;
  const auto leased = [&] { return SharedMemory{{lease->block.bytes, size}, lease}; };
  if (ReuseRecent(kind, *lease)) {
    return leased();
  }
  std::unique_lock lock(mutex_);
  if (Reuse(kind, *lease)) {
    return leased();
  }
  // Small pages cost several times as much to fault in, which shows once many buffers are held.
  const bool is_plentiful = held_[kind] >= 2 * HugeSlabFor(capacity) &&
                            budget_->limit() >= kAmpleBudget &&
                            budget_->used() < budget_->limit() / 2;
  lock.unlock();
  const size_t slab_bytes =
      is_plentiful ? HugeSlabFor(capacity) : RoundUp(huge ? kHugePage : kSlabBytes, capacity);
  auto slab = std::make_unique<Slab>(Reservation(budget_, slab_bytes), Buffer(slab_bytes), kind);
  for (size_t offset = RoundDown(slab_bytes, capacity) - capacity; offset > 0; offset -= capacity) {
    slab->free.push_back(slab->buffer.data() + offset);
  }
  slab->in_use = 1;
  Slab& made = *slab.release();
  lease->block = {&made, made.buffer.data()};
  lock.lock();
  held_[kind] += slab_bytes;
  if (!made.free.empty()) {
    made.open_at = open_[kind].insert(open_[kind].begin(), &made);
  }
  return leased();
}

void BufferPool::SetIdleLimit(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  idle_limit_ = bytes;
}

std::unique_ptr<BufferPool::Slab> BufferPool::RemoveOldest() {
  std::unique_ptr<Slab> slab(idle_.front());
  idle_.pop_front();
  idle_bytes_ -= slab->buffer.size();
  held_[slab->kind] -= slab->buffer.size();
  open_[slab->kind].erase(slab->open_at);
  return slab;
}

bool BufferPool::FreeOne() {
  ReturnRecent();
  std::unique_ptr<Slab> oldest;  // unmapped after the lock is released
  const std::lock_guard lock(mutex_);
  oldest = idle_.empty() ? nullptr : RemoveOldest();
  return oldest != nullptr;
}

void BufferPool::Return(Block block) {
  Slab& slab = *block.slab;
  std::vector<std::unique_ptr<Slab>> surplus;  // unmapped after the lock is released
  const std::lock_guard lock(mutex_);
  Slabs& open = open_[slab.kind];
  if (slab.free.empty()) {
    slab.open_at = open.insert(open.begin(), &slab);
  } else {
    open.splice(open.begin(), open, slab.open_at);
  }
  slab.free.push_back(block.bytes);
  if (--slab.in_use == 0) {
    slab.idle_at = idle_.insert(idle_.end(), &slab);
    idle_bytes_ += slab.buffer.size();
  }
  while (idle_bytes_ > idle_limit_) {
    surplus.push_back(RemoveOldest());
  }
}

}  // namespace pqfeed
