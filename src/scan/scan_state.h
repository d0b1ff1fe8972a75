#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "base/buffer_pool.h"
#include "base/load_once_cache.h"
#include "base/memory_budget.h"
#include "catalog/catalog.h"
#include "format/page.h"
#include "scan/byte_cache.h"
#include "scan/expanded_chunk.h"
#include "scan/page_table.h"
#include "scan/routes.h"
#include "scan/strips.h"

namespace pqfeed {

/// A data page, a dictionary or an expanded chunk, ready to copy from. Immutable but for
/// `rows_left`.
struct LoadedPage {
  /// For the tables that were built from it.
  Reservation tables;
  /// The uncompressed body. Absent where values are fetched from the file as they are wanted.
  std::optional<SharedBytes> body;
  /// Where this is set, `body` is still compressed, and the values are taken from here.
  std::optional<SplitBody> split;
  std::unique_ptr<Dictionary> dictionary;
  std::unique_ptr<ExpandedChunk> expanded;
  DataPage data;
  /// Both names for dictionary indices stand here as kRleDictionary.
  Encoding encoding = Encoding::kPlain;
  Route route = Route::kInPlace;
  /// Rows that have not been delivered since it was loaded.
  std::atomic<int64_t> rows_left = 0;

  const SplitBytes* split_values() const { return split ? &split->values : nullptr; }
  bool uses_dictionary() const { return encoding == Encoding::kRleDictionary && data.decoder; }
  uint64_t cost() const {
    return 512 + tables.bytes() + (body ? body->bytes.size() : 0) +
           (expanded ? expanded->bytes() : 0);
  }
};

constexpr uint64_t kKeysPerChunk = kMaxPagesPerChunk + 2;

/// What is known of where the pages of a row group lie.
struct GroupTables {
  struct OfChunk {
    template <typename... Arguments>
    explicit OfChunk(uint64_t first_key, const Arguments&... arguments)
        : table(arguments...), key(first_key) {}

    /// Null unless it is there.
    std::shared_ptr<const ExpandedChunk> Expanded() {
      const std::lock_guard lock(mutex);
      return expanded.lock();
    }

    /// Guards the table, its key and what is known of expanding the chunk.
    std::mutex mutex;
    /// It is kept in ScanState::pages, but asked for too often to be looked up there.
    std::weak_ptr<const ExpandedChunk> expanded;
    /// The pages that have been asked for since it was last expanded, and the rows in them.
    std::vector<bool> wanted_pages;
    uint64_t wanted_rows = 0;
    /// One of its pages is damaged, or holds a value that cannot be delivered.
    bool unexpandable = false;
    PageTable table;
    /// Its dictionary's key in ScanState::pages; those of its data pages follow, and the last
    /// is that of the expanded chunk.
    uint64_t key;
    /// Pages that `charge` covers; guarded by `charge_mutex`.
    size_t charged_pages = 1;

    /// A worker is decoding the chunk ahead. A task waits for it to stop, so that no page is loaded
    /// again after its last row. Cleared under `mutex`.
    std::atomic<bool> ahead = false;
    std::condition_variable ahead_stopped;
    /// The share of that worker's time that went to storage; guarded by `mutex`.
    float ahead_storage_share = 0;
    /// A task has come to the chunk, so it is too late to decode it ahead.
    std::atomic<bool> begun = false;
  };

  /// By field.
  std::deque<OfChunk> chunks;
  /// Those who have said that they will read every row in order.
  std::atomic<int> scans = 0;
  std::mutex charge_mutex;
  Reservation charge;
  /// Held by the expanded chunks in them; guarded by `charge_mutex`.
  std::vector<std::weak_ptr<BufferPool::Lease>> strips;
  uint64_t expected_bytes = 0;

  uint64_t cost() const { return expected_bytes; }
};

/// What all tasks of one reader share: the caches, and how much they may hold. Thread-safe.
class ScanState {
 public:
  /// They follow from the budget and from what has been admitted.
  struct Limits {
    /// Loaded pages, when reading in order and at random.
    uint64_t sequential_pages = 0;
    uint64_t random_pages = 0;
    /// All of the dataset fits in `random_pages` once decoded.
    bool everything_fits = false;
    uint64_t tables = 0;
    /// Fetched bytes that are not being decoded yet, in all.
    uint64_t fetched = 0;
    uint64_t largest_request = UINT64_MAX;
    /// Pages that idle workers may decompress ahead of one stream.
    uint64_t decoded_ahead = 0;
    size_t streams = 1;
    size_t workers = 1;
    uint64_t batch_rows = 0;
  };

  ScanState(Catalog& catalog, std::shared_ptr<MemoryBudget> budget, const ReaderOptions& options);
  ~ScanState();

  Limits limits() const;
  void SetLimits(const Limits& limits);
  /// The store's, with requests that fit the limits.
  StorageCosts Costs() const;
  uint64_t FileBytes(size_t file) const { return catalog.info().files[file].bytes; }

  std::shared_ptr<GroupTables> TablesOf(size_t group);
  /// The group's strip that holds a field, made if there is none.
  std::shared_ptr<BufferPool::Lease> StripOf(size_t group, GroupTables& tables, size_t field);
  /// Room for the keys of one chunk's pages.
  uint64_t NewKeys() { return next_keys_ += kKeysPerChunk; }
  /// Lets go of a row group that has been read to its end.
  void Retire(size_t group, GroupTables& tables);
  /// Whether the system has cached the bytes around a row, as far as one cheap look tells.
  bool LooksCached(File& file, size_t group, uint64_t row) const;
  void DropData();

  Catalog& catalog;
  const std::shared_ptr<MemoryBudget> budget;
  const bool verify_checksums;
  /// The user asked for a cache, so pages stay after their last row.
  const bool keeps_pages;
  const std::vector<StripPlace> strip_places;
  BufferPool pool;
  ArenaPool arenas;
  ByteCache bytes;
  /// Page headers that are wanted long before the block of `bytes` in which they lie.
  ByteCache early_headers;
  LoadOnceCache<LoadedPage> pages;

 private:
  LoadOnceCache<GroupTables> tables_;
  /// The field that takes most room in the first row group.
  size_t largest_field_ = 0;
  std::atomic<uint64_t> next_keys_ = 0;
  mutable std::mutex mutex_;
  Limits limits_;
};

}  // namespace pqfeed
