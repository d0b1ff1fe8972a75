#include "base/buffer_pool.h"

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// The heap recycles smaller blocks well enough. Larger ones leave holes in it.
constexpr size_t kSmallestPooled = 2 * kKiB;
/// Take looks through them one by one.
constexpr size_t kMostIdleBlocks = 1024;

size_t CapacityFor(size_t size) {
  return size < kSmallestPooled ? size : RoundUp(size, std::bit_floor(size) / 8);
}

}  // namespace

BufferPool::Lease::~Lease() {
  if (pool_ != nullptr && capacity() >= kSmallestPooled) {
    pool_->Return(std::move(block_));
  }
}

BufferPool::Lease& BufferPool::Lease::operator=(Lease&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(block_, other.block_);
  std::swap(size_, other.size_);
  return *this;
}

size_t BufferPool::ChargeFor(size_t size) { return Buffer::Footprint(CapacityFor(size)); }

BufferPool::Lease BufferPool::Take(size_t size) {
  Lease lease;
  lease.size_ = size;
  const size_t capacity = CapacityFor(size);
  if (capacity >= kSmallestPooled) {
    const std::lock_guard lock(mutex_);
    // Newest first: it is the likeliest to be in the processor's cache.
    for (auto block = idle_.rbegin(); block != idle_.rend(); ++block) {
      if (block->buffer.size() >= size && block->buffer.size() <= capacity + capacity / 4) {
        lease.block_ = std::move(*block);
        idle_.erase(std::next(block).base());
        idle_bytes_ -= lease.capacity();
        break;
      }
    }
  }
  if (lease.capacity() < size) {
    lease.block_ = {Reservation(budget_, ChargeFor(size)), Buffer(capacity)};
  }
  lease.pool_ = this;
  return lease;
}

void BufferPool::SetIdleLimit(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  idle_limit_ = bytes;
}

bool BufferPool::FreeOne() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    return false;
  }
  FreeOldest();
  TrimHeapIfDue(std::move(lock));
  return true;
}

void BufferPool::Return(Block block) {
  std::unique_lock lock(mutex_);
  idle_bytes_ += block.buffer.size();
  idle_.push_back(std::move(block));
  while (idle_bytes_ > idle_limit_ || idle_.size() > kMostIdleBlocks) {
    FreeOldest();
  }
  TrimHeapIfDue(std::move(lock));
}

void BufferPool::FreeOldest() {
  const Buffer& buffer = idle_.front().buffer;
  idle_bytes_ -= buffer.size();
  freed_to_heap_ += buffer.is_on_heap() ? buffer.size() : 0;
  idle_.pop_front();
}

// Holes in the heap stay resident, and no budget sees them. Trimming stalls the whole program if
// its own heap has many, so it waits until ours could pass the budget.
void BufferPool::TrimHeapIfDue(std::unique_lock<std::mutex> lock) {
  const uint64_t holes = std::min(freed_to_heap_, budget_->peak());
  if (holes >= 16 * kMiB && budget_->used() + holes > budget_->limit()) {
    ++heap_trims_;
    freed_to_heap_ = 0;
    lock.unlock();
    malloc_trim(0);
  }
}

}  // namespace pqfeed
