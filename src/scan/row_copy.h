#pragma once

#include <cstdint>
#include <span>

#include "format/page.h"
#include "scan/column_writer.h"
#include "scan/plan.h"

/// From a page's rows to a batch. It does no I/O, and asks for the bytes that it lacks.
namespace pqfeed {

/// A page's values section. Ranges count from its start.
class ValueBytes {
 public:
  /// Valid until the next call.
  virtual Bytes View(ByteRange range) = 0;
  virtual void Copy(ByteRange range, std::byte* out) = 0;
  /// Room for putting a value together. Valid until the next call of this.
  virtual std::span<std::byte> Scratch(size_t size) = 0;

 protected:
  ~ValueBytes() = default;
};

struct PageToCopy {
  const DataPage& page;
  ValueBytes& bytes;
  const Dictionary* dictionary = nullptr;
  /// Where this is set, values are not viewed through `bytes`.
  const SplitBytes* split = nullptr;
  /// The file stores the column in lists.
  bool nested = false;
  /// Its values need only be copied.
  bool stored_as_delivered = false;
  /// Values of its first row that lie in earlier pages, for a tensor.
  uint64_t carry = 0;
  /// The number in the file of its first row, for messages.
  uint64_t first_row = 0;
};

/// The values that the page's rows [begin, end) hold, as a part of its values section.
ByteRange ValueRangeOfRows(const DataPage& page, const Field& field, uint64_t carry, uint32_t begin,
                           uint32_t end);

/// Writes the page's share of its rows [begin, end), of which the first is `batch_row`. A row that
/// began in an earlier page must have been written up to here. Returns the bytes delivered.
uint64_t CopyRows(const PageToCopy& from, uint32_t begin, uint32_t end, size_t batch_row,
                  ColumnWriter& out);

struct CopiedRuns {
  /// The run that is next, and the first of its rows that is left.
  size_t next_run = 0;
  uint64_t next_row = 0;
  uint64_t rows = 0;
  uint64_t bytes = 0;
};

/// CopyRows for the first few runs from row `begin` on, if they have small gaps between them, as
/// deleted rows leave. Numbers in the gaps are read too, which costs less than starting again after
/// each. `page_row` is the page's first row in its row group. It may copy no rows.
CopiedRuns CopyCloseRuns(const PageToCopy& from, std::span<const RowRun> runs, uint64_t begin,
                         uint64_t page_row, ColumnWriter& out);

/// Decodes rows [begin, end) of a page of scalar numbers, as `column` would get them, into `out`.
void DecodeScalars(const PageToCopy& from, uint32_t begin, uint32_t end, const ColumnWriter& column,
                   std::byte* out);

}  // namespace pqfeed
