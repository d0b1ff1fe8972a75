#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/buffer_pool.h"
#include "catalog/catalog.h"
#include "decode/page_decoder.h"
#include "engine/grants.h"
#include "engine/io_scheduler.h"
#include "engine/page_cache.h"
#include "plan/field_places.h"

namespace pqfeed {

/// What all tasks of one `paged` reader share. Thread-safe.
class PagedState {
 public:
  /// They follow from the budget and from what has been admitted. The bytes are for each stream.
  struct Limits {
    bool pages_fit = false;
    bool values_fit = false;
    uint64_t largest_request = UINT64_MAX;
    uint64_t table_bytes = 0;
    /// Fetched ahead of the fills, and decoded ahead of them.
    uint64_t fetched_bytes = 0;
    uint64_t decoded_bytes = 0;
    size_t streams = 1;
  };

  PagedState(Catalog& catalog, const std::shared_ptr<MemoryBudget>& budget, Grants& grants,
             const ReaderOptions& options);
  ~PagedState() { budget->SetReclaimer(nullptr); }

  Limits limits() const;
  void SetLimits(const Limits& limits);
  /// With the store's costs, and requests that fit the limits.
  Reading ReadingFor(const Limits& limits, bool forwards) const;
  /// Whether the system has cached the bytes around a row, as far as one cheap look tells.
  bool LooksCached(File& file, size_t group, uint64_t row) const {
    return file.SeemsCached(OffsetOf(group, row));
  }
  /// About where the row lies in the largest field.
  uint64_t OffsetOf(size_t group, uint64_t row) const;
  void DropData();

  Catalog& catalog;
  const std::shared_ptr<MemoryBudget> budget;
  Grants& grants;
  const bool verify_checksums;
  /// The user asked for a cache, so pages stay after their last row.
  const bool keeps_pages;
  const std::vector<FieldPlace> field_places;
  BufferPool pool;
  IoScheduler reads;
  PageCache pages;

  /// The largest page or dictionary that has been loaded, as it is stored.
  std::atomic<uint64_t> largest_page = 0;
  /// What scattered batches have lately loaded for each run in each field.
  std::atomic<uint64_t> bytes_per_run;
  /// The chunks whose pages are being found across reads.
  std::atomic<size_t> walks = 0;

 private:
  /// The field that takes most room in the first row group.
  size_t largest_field_ = 0;
  mutable std::mutex mutex_;
  Limits limits_;
};

}  // namespace pqfeed
