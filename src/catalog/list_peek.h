#pragma once

#include <cstdint>
#include <vector>

#include "catalog/page_peek.h"

namespace pqfeed {

/// What the levels of a chunk's first rows show.
struct PeekedLists {
  /// The length of the lists at each depth. Empty if every row seen was null.
  std::vector<uint32_t> lengths;
  /// Some lists differ in length, or are empty, or are null inside a row.
  bool ragged = false;
  bool saw_null_row = false;
  bool saw_null_value = false;
  /// Rows seen that are not null.
  uint64_t rows = 0;
};

struct PeekLimit {
  /// It stops at the first multiple of `step` rows by which it has seen this many that are not
  /// null.
  uint64_t rows = UINT64_MAX;
  uint64_t step = 1;
  bool stop_at_null_value = false;
};

PeekedLists PeekAtLists(PagePeek& pages, const Nesting& nesting, const PeekLimit& limit);

/// Whether the innermost lists hold a null, in the pages that have the first `entries` entries.
bool PeekForNullValue(PagePeek& pages, const Nesting& nesting, uint64_t entries);

}  // namespace pqfeed
