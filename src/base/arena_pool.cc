#include "base/arena_pool.h"

#include <utility>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// Smaller reads gain little, and are mostly headers, which may be kept for long.
constexpr size_t kSmallestPart = 16 * kKiB;

}  // namespace

struct ArenaPool::Arena {
  explicit Arena(std::atomic<uint64_t>& count) : count(count), number(++count) {}
  ~Arena() { --count; }

  std::atomic<uint64_t>& count;
  /// How many there were with this one, when it was made.
  const uint64_t number;
  BufferPool::Lease memory;
};

ArenaPool::Part ArenaPool::TakeAlone(size_t size) {
  const auto lease = std::make_shared<BufferPool::Lease>(pool_.Take(size));
  return {lease->span(), lease->capacity(), lease};
}

ArenaPool::Part ArenaPool::Take(size_t size) {
  if (size < kSmallestPart || size >= kHugePage) {
    return TakeAlone(size);
  }
  const size_t room = RoundUp(size, kDiskBlock);
  std::unique_lock lock(mutex_);
  if (const auto arena = room <= unused_.size() ? open_.lock() : nullptr) {
    return {std::exchange(unused_, unused_.subspan(room)).first(size), room, arena};
  }
  // Making room in the budget may take long, and frees other arenas.
  lock.unlock();
  const auto arena = std::make_shared<Arena>(arenas_);
  if (arena->number > most_arenas_) {
    return TakeAlone(size);
  }
  arena->memory = pool_.Take(kArenaBytes);
  lock.lock();
  if (open_.expired() || kArenaBytes - room > unused_.size()) {
    open_ = arena;
    unused_ = arena->memory.span().subspan(room);
  }
  return {arena->memory.span().first(size), room, arena};
}

}  // namespace pqfeed
