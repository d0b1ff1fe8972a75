#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/id_range.h"
#include "base/storage_costs.h"
#include "catalog/contents.h"
#include "format/bytes.h"

namespace pqfeed {

/// Appends some more of the ids that will be read, in their order. False if there are none, for
/// now.
using NextIds = std::function<bool(std::vector<IdRange>&)>;

/// Rows [first, end) of a row group that are read forwards, with no gap worth skipping.
/// A position counts the samples that are read, from the first.
struct Scan {
  size_t group = 0;
  uint64_t first = 0;
  uint64_t end = 0;
  uint64_t position = 0;
  uint64_t samples = 0;
  /// As stored.
  uint64_t bytes = 0;
  bool whole = false;

  uint64_t end_position() const { return position + samples; }
};

/// The longest gap, in rows, that seldom holds a whole page.
uint64_t LongestGap(const DatasetInfo& dataset);

/// Turns ids into scans.
class ScanPlanner {
 public:
  ScanPlanner(const Contents& contents, NextIds next);

  /// Null if there is none, for now.
  const Scan* Peek();
  Scan Take() { return *std::exchange(peeked_, std::nullopt); }

 private:
  IdRange* NextRange();

  const Contents& contents_;
  const NextIds next_;
  const uint64_t longest_gap_;
  std::vector<IdRange> ranges_;
  size_t used_ = 0;
  uint64_t position_ = 0;
  std::optional<Scan> peeked_;
};

/// A request that scans need.
struct PlannedRead {
  ByteRange range;
  uint64_t first_use = UINT64_MAX;
  uint64_t end_of_use = 0;
  /// Set if it serves one chunk of one scan, and so can go before that scan's last row.
  std::optional<size_t> field;
  uint64_t scan_position = 0;
};

/// The requests for scans of one file, in the order of their first use. They follow from the
/// footer, which cannot tell where a row lies, so a part of a chunk is an estimate. `next` is the
/// scan after these, or null.
std::vector<PlannedRead> PlanReads(const Contents& contents, std::span<const Scan> scans,
                                   const Scan* next, const StorageCosts& costs);

}  // namespace pqfeed
