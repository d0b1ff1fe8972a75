#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/id_range.h"
#include "catalog/contents.h"

namespace pqfeed {

/// Rows that follow one another both in a row group and in a batch.
struct RowRun {
  size_t group = 0;
  /// Within the group.
  uint64_t first = 0;
  uint64_t rows = 0;
  size_t batch_row = 0;
  /// Its place among the batch's runs, before they were sorted.
  size_t number = 0;

  uint64_t end() const { return first + rows; }
  bool operator==(const RowRun&) const = default;
};

/// Replaces `runs`. Throws kUsage for an id that the dataset lacks.
void FindRuns(const Contents& contents, std::span<const IdRange> ids, std::vector<RowRun>& runs);

/// The run's share of its group's stored bytes. Shares add up to the whole exactly.
uint64_t StoredBytes(const Contents& contents, const RowRun& run);

}  // namespace pqfeed
