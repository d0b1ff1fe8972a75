#include "engine/page_cache.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "base/units.h"

namespace pqfeed {
namespace {

uint64_t CostOf(const ChunkPages::Slot& slot) {
  return slot.page ? slot.charge.bytes() + slot.page->bytes() - slot.page->table_bytes : 0;
}

/// Takes those who wait for slots that are not claimed. Needs the chunk's mutex.
std::vector<std::function<void()>> TakeWaiting(ChunkPages& chunk) {
  std::vector<std::function<void()>> woken;
  std::erase_if(chunk.waiting, [&](const auto& waiter) {
    const bool ends =
        waiter.first >= chunk.slots.size() || chunk.slots[waiter.first].claimant == nullptr;
    if (ends) {
      woken.push_back(waiter.second);
    }
    return ends;
  });
  return woken;
}

void WakeAndUnlock(ChunkPages& chunk, std::unique_lock<std::mutex>& lock) {
  const auto woken = TakeWaiting(chunk);
  lock.unlock();
  for (const auto& wake : woken) {
    wake();
  }
}

/// The group's own charge covers the first two pages.
uint64_t TableBytes(size_t pages) {
  return pages <= 2 ? 0 : std::bit_ceil(pages) * (sizeof(PagePlace) + sizeof(ChunkPages::Slot));
}

}  // namespace

PageCache::PageCache(const Contents& contents, std::shared_ptr<MemoryBudget> budget)
    : contents_(contents),
      budget_(std::move(budget)),
      empty_group_bytes_(
          512 + contents.fields().size() *
                    (sizeof(ChunkPages) + 2 * sizeof(PagePlace) + 4 * sizeof(ChunkPages::Slot))) {
  if (!contents.groups().empty()) {
    const auto largest = std::ranges::max_element(contents.groups(), {}, &RowGroup::stored_bytes);
    for (size_t field = 0; field < contents.fields().size(); ++field) {
      most_growth_ +=
          TableBytes(contents.chunk(largest - contents.groups().begin(), field).data_pages);
    }
  }
}

void PageCache::ChargeTable(GroupPages& group, ChunkPages& chunk, size_t pages) {
  if (const uint64_t bytes = TableBytes(pages); chunk.table_bytes < bytes) {
    Reservation larger(budget_, bytes);
    const std::lock_guard lock(chunk.mutex);
    std::swap(chunk.table_charge, larger);
    const uint64_t growth = group.table_bytes += bytes - chunk.table_bytes.exchange(bytes);
    most_growth_ = std::max(most_growth_.load(), growth);
  }
}

void PageCache::SetLimits(uint64_t forwards_bytes, uint64_t scattered_bytes, uint64_t table_bytes) {
  most_forwards_bytes_ = forwards_bytes;
  most_scattered_bytes_ = std::max(forwards_bytes, scattered_bytes);
  most_table_bytes_ = table_bytes;
}

std::shared_ptr<GroupPages> PageCache::Group(size_t group) {
  if (const std::lock_guard lock(mutex_); groups_.contains(group)) {
    return groups_[group];
  }
  while (group_count_ > most_table_bytes_ / empty_group_bytes_ + 1 && EvictGroup()) {
  }
  const RowGroup& place = contents_.groups()[group];
  const std::span<const Field> fields = contents_.fields();
  const auto made = std::make_shared<GroupPages>();
  made->charge = Reservation(budget_, empty_group_bytes_);
  for (size_t field = 0; field < fields.size(); ++field) {
    made->chunks.emplace_back(contents_.chunk(group, field), place, fields[field],
                              contents_.leaf(place.file, field));
  }
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = groups_.emplace(group, made);
  group_count_ = groups_.size();
  return entry->second;
}

bool PageCache::Forget(size_t group, const std::shared_ptr<GroupPages>& held) {
  if (const std::lock_guard lock(mutex_); held.use_count() == 2) {
    groups_.erase(group);
    group_count_ = groups_.size();
  } else {
    return false;
  }
  for (ChunkPages& chunk : held->chunks) {
    Drop(chunk, 0, UINT32_MAX);
  }
  return true;
}

void PageCache::Publish(ChunkPages& chunk, uint32_t index, const void* claimant, Page page,
                        Reservation charge) {
  std::unique_lock lock(chunk.mutex);
  if (index < chunk.slots.size() && chunk.slots[index].claimant == claimant) {
    ChunkPages::Slot& slot = chunk.slots[index];
    slot.claimant = nullptr;
    if (page) {
      slot = {std::move(page), std::move(charge), nullptr, true};
      page_bytes_ += CostOf(slot);
    }
    WakeAndUnlock(chunk, lock);
  }
}

void PageCache::Notify(ChunkPages& chunk, uint32_t slot, std::function<void()> wake) {
  std::unique_lock lock(chunk.mutex);
  chunk.waiting.emplace_back(slot, std::move(wake));
  WakeAndUnlock(chunk, lock);
}

void PageCache::Drop(ChunkPages& chunk, uint32_t begin, uint32_t end) {
  std::vector<ChunkPages::Slot> dropped;  // they die after the lock is released
  const std::lock_guard lock(chunk.mutex);
  for (size_t index = begin; index < std::min<size_t>(end, chunk.slots.size()); ++index) {
    if (chunk.slots[index].page) {
      page_bytes_ -= CostOf(chunk.slots[index]);
      dropped.push_back(std::move(chunk.slots[index]));
    }
  }
}

bool PageCache::DistrustIndex(ChunkPages& chunk) {
  std::vector<ChunkPages::Slot> dropped;
  std::unique_lock lock(chunk.mutex);
  if (!chunk.table.indexed()) {
    return false;
  }
  chunk.table.DistrustIndex();
  chunk.distrusted = true;
  ++distrusted_indexes_;
  dropped.swap(chunk.slots);
  for (const ChunkPages::Slot& slot : dropped) {
    page_bytes_ -= CostOf(slot);
  }
  WakeAndUnlock(chunk, lock);
  return true;
}

std::shared_ptr<GroupPages> PageCache::NextGroup(size_t* group) {
  const std::lock_guard lock(mutex_);
  if (groups_.empty()) {
    return nullptr;
  }
  auto next = groups_.upper_bound(hand_);
  next = next == groups_.end() ? groups_.begin() : next;
  hand_ = next->first;
  if (group != nullptr) {
    *group = hand_;
  }
  return next->second;
}

uint64_t PageCache::EvictPages(ChunkPages& chunk, uint64_t bytes) {
  std::vector<ChunkPages::Slot> evicted;  // they die after the lock is released
  uint64_t freed = 0;
  const std::lock_guard lock(chunk.mutex);
  for (ChunkPages::Slot& slot : chunk.slots) {
    const bool spared = std::exchange(slot.used_lately, false) && bytes != UINT64_MAX;
    // A window may be pointing into its body.
    if (!spared && freed < bytes && slot.page.use_count() == 1 &&
        (bytes == UINT64_MAX || !slot.page->owns_body || slot.page->body->owner.use_count() == 1)) {
      freed += CostOf(slot);
      evicted.push_back(std::move(slot));
    }
  }
  page_bytes_ -= freed;
  return freed;
}

uint64_t PageCache::EvictPages(uint64_t bytes) {
  uint64_t freed = 0;
  // Twice round, since the first time may only take away second chances.
  for (size_t turns = 2 * group_count_; turns > 0 && freed < bytes && page_bytes_ > 0; --turns) {
    const std::shared_ptr<GroupPages> group = NextGroup();
    for (size_t field = 0; group && field < group->chunks.size(); ++field) {
      freed += EvictPages(group->chunks[field],
                          bytes == UINT64_MAX ? bytes : bytes - std::min(bytes, freed));
    }
  }
  return freed;
}

bool PageCache::EvictGroup() {
  for (size_t turns = group_count_; turns > 0; --turns) {
    size_t index = 0;
    if (std::shared_ptr<GroupPages> group = NextGroup(&index); group.use_count() == 2) {
      Forget(index, group);
      return true;
    }
  }
  return false;
}

bool PageCache::EvictTablesOfScans() {
  std::vector<std::pair<std::vector<PagePlace>, std::vector<ChunkPages::Slot>>> evicted;
  const std::lock_guard lock(mutex_);  // no task can get the group meanwhile
  for (const auto& group : groups_ | std::views::values) {
    // In this order, since a scan counts itself only while it holds the group.
    if (const auto holders = group.use_count();
        holders == 1 + group->scans && group->table_bytes > 0) {
      for (ChunkPages& chunk : group->chunks) {
        const std::lock_guard chunk_lock(chunk.mutex);
        for (const ChunkPages::Slot& slot : chunk.slots) {
          page_bytes_ -= CostOf(slot);
        }
        evicted.emplace_back(chunk.table.Clear(), std::exchange(chunk.slots, {}));
        chunk.table_charge = {};
        chunk.table_bytes = 0;
      }
      group->table_bytes = 0;
      return true;
    }
  }
  return false;
}

void PageCache::Trim(bool forwards) {
  // Many at a time, since finding them may take a look at every group.
  if (const uint64_t bytes = page_bytes_,
      most = forwards ? most_forwards_bytes_ : most_scattered_bytes_;
      bytes > most) {
    EvictPages(bytes - most + most / 32);
  }
}

bool PageCache::EvictSome() {
  return EvictPages(std::max(kMiB, budget_->limit() / 128)) > 0 || EvictGroup() ||
         EvictTablesOfScans();
}

}  // namespace pqfeed
