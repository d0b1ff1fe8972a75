#pragma once

#include <cstdint>
#include <span>

#include "batch/column_writer.h"
#include "decode/chunk_input.h"
#include "plan/runs.h"

namespace pqfeed {

/// A page whose rows are being written to a batch.
struct PageToCopy {
  const LoadedPage& page;
  const PagePlace& place;
  /// Has the page's values, if `body` does not.
  ChunkInput& input;
  const SharedBytes* body = nullptr;
  const LoadedPage* dictionary = nullptr;
  /// The file stores the column in lists.
  bool nested = false;
  /// Its values need only be copied.
  bool stored_as_delivered = false;
  /// Strings may be pointed at where they lie, since keeping the page or its dictionary for them
  /// takes no more than copying them would.
  bool worth_keeping = false;
  /// See LoadedPage::picked.
  bool may_decode_whole = false;
  /// The number in the file of its group's first row, for messages.
  uint64_t group_row = 0;
};

/// Where in the file the values lie that the page has of a run.
ByteRange ValueRangeOf(const PageToCopy& from, const Field& field, const RowRun& run);

/// Whether CopyRuns would look at values.
bool NeedsValues(const PageToCopy& from, const ColumnWriter& out);

/// Writes what the page has of some runs, which ascend. A row that began in an earlier page must
/// have been written up to here. Values between close runs may be read too. Returns the bytes
/// delivered.
uint64_t CopyRuns(const PageToCopy& from, std::span<const RowRun> runs, ColumnWriter& out);

}  // namespace pqfeed
