#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/memory_budget.h"
#include "catalog/contents.h"
#include "decode/chunk_input.h"

namespace pqfeed {

/// A page has contradicted the page index, which is now forgotten. The fill must start again.
struct IndexContradicted {};

/// What is known of one column chunk: where its pages lie, and those that are loaded.
struct ChunkPages {
  /// Numbered as in ChunkInput.
  struct Slot {
    std::shared_ptr<const LoadedPage> page;
    Reservation charge;
    /// Whoever is loading it.
    const void* claimant = nullptr;
    bool used_lately = false;
  };

  template <typename... Arguments>
  explicit ChunkPages(const Arguments&... arguments) : table(arguments...) {}

  /// Guards all of it but `records`.
  std::mutex mutex;
  PageTable table;
  /// The index was wrong, so slots that were numbered by it mean nothing.
  bool distrusted = false;
  std::vector<Slot> slots;
  /// For claims to end, by slot.
  std::vector<std::pair<uint32_t, std::function<void()>>> waiting;
  /// The decoded values of the fields whose FieldPlace::first_field is this one. Their pages keep
  /// them.
  std::weak_ptr<const SharedMemory> records;
  /// Guards `records` in place of `mutex`, since making room for them may evict this chunk's pages.
  /// It is never waited for.
  std::mutex making_records;
  Reservation table_charge;
  std::atomic<uint64_t> table_bytes = 0;
};

struct GroupPages {
  /// By field.
  std::deque<ChunkPages> chunks;
  Reservation charge;
  /// What its chunks' tables have grown by.
  std::atomic<uint64_t> table_bytes = 0;
  /// The scans that hold it, those that will read every row, and those whose reads are planned or
  /// need not be. Unlike tasks, they can do without its tables.
  std::atomic<int> scans = 0;
  std::atomic<int> read_through = 0;
  std::atomic<int> provided_for = 0;
};

/// The one cache of page tables and pages. Thread-safe. It evicts by the clock algorithm, and
/// nothing that someone holds.
class PageCache {
 public:
  using Page = std::shared_ptr<const LoadedPage>;

  PageCache(const Contents& contents, std::shared_ptr<MemoryBudget> budget);

  /// The most that the tables of a group grow by as its pages are found, and the most that it then
  /// takes, as far as the footers and the groups so far show.
  uint64_t most_growth() const { return most_growth_; }
  uint64_t group_bytes() const { return empty_group_bytes_ + most_growth_; }
  /// Before a table grows to so many pages. Only the one who walks the chunk calls it.
  void ChargeTable(GroupPages& group, ChunkPages& chunk, size_t pages);

  /// For pages while batches read forwards, and while they are scattered; and for tables.
  void SetLimits(uint64_t forwards_bytes, uint64_t scattered_bytes, uint64_t table_bytes);
  std::shared_ptr<GroupPages> Group(size_t group);
  /// With its pages. False if someone holds it beside the caller.
  bool Forget(size_t group, const std::shared_ptr<GroupPages>& held);

  /// Ends the claim, if it still stands, and keeps the page, if there is one.
  void Publish(ChunkPages& chunk, uint32_t slot, const void* claimant, Page page,
               Reservation charge);
  /// Calls `wake` once the slot is not claimed, which may be at once.
  static void Notify(ChunkPages& chunk, uint32_t slot, std::function<void()> wake);
  /// Drops the pages in slots [begin, end).
  void Drop(ChunkPages& chunk, uint32_t begin, uint32_t end);
  /// Starts the chunk's table again. False if it had no index to blame.
  bool DistrustIndex(ChunkPages& chunk);
  uint64_t distrusted_indexes() const { return distrusted_indexes_; }

  /// Evicts pages if there are more than the limit.
  void Trim(bool forwards);
  /// Evicts some pages, or else a group's tables. False if there is nothing to evict.
  bool EvictSome();
  void DropPages() { EvictPages(UINT64_MAX); }

  /// Look-ups of pages and dictionaries.
  std::atomic<uint64_t> hits = 0;
  std::atomic<uint64_t> misses = 0;

 private:
  /// The next at the clock's hand; null if there is none.
  std::shared_ptr<GroupPages> NextGroup(size_t* group = nullptr);
  /// These return the bytes that they freed.
  uint64_t EvictPages(uint64_t bytes);
  uint64_t EvictPages(ChunkPages& chunk, uint64_t bytes);
  bool EvictGroup();
  bool EvictTablesOfScans();

  const Contents& contents_;
  const std::shared_ptr<MemoryBudget> budget_;
  const uint64_t empty_group_bytes_;
  std::atomic<uint64_t> most_growth_ = 0;
  std::atomic<uint64_t> page_bytes_ = 0;
  std::atomic<uint64_t> most_forwards_bytes_ = 0;
  std::atomic<uint64_t> most_scattered_bytes_ = 0;
  std::atomic<uint64_t> most_table_bytes_ = 0;
  std::atomic<uint64_t> distrusted_indexes_ = 0;

  std::mutex mutex_;
  std::map<size_t, std::shared_ptr<GroupPages>> groups_;
  std::atomic<size_t> group_count_ = 0;
  size_t hand_ = 0;
};

}  // namespace pqfeed
