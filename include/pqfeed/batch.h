#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pqfeed/schema.h"

namespace pqfeed {

/// One column of a batch. The memory is the batch's, and contiguous.
struct ColumnView {
  /// Row after row. A null row of a fixed column is NaN or zeros; of a variable one, empty.
  std::span<const std::byte> values;
  /// Column::offset_levels() arrays, outermost first, each starting at 0. The first has an entry
  /// per row and one more; each indexes the next, and the last counts values.
  std::vector<std::span<const int64_t>> offsets;
  /// A byte per row, 0 for null. Empty unless Column::nullable or this batch holds a null row.
  std::span<const uint8_t> valid;
  /// Nulls inside lists, a byte per item and 0 for null. Empty unless this batch holds one. A
  /// ragged column then has a mask for the items of each list level, outermost first, of which
  /// those without a null are empty. A tensor has one, with a byte per value. A null number is NaN
  /// or zero, and a null list or string is empty.
  std::vector<std::span<const uint8_t>> item_valid;
};

/// Buffers for some samples, made by a Reader and filled by it any number of times.
/// Safe to read from many threads once filled. It may outlive its reader.
class Batch {
 public:
  virtual ~Batch() = default;

  virtual const std::vector<Column>& columns() const = 0;
  /// The samples it holds, in order.
  virtual std::span<const uint64_t> ids() const = 0;
  virtual size_t rows() const = 0;

  /// The `raw` and `null` readers deliver no samples: for their batches these two throw.
  virtual ColumnView column(size_t index) const = 0;
  /// One row's values; empty for a null row.
  virtual std::span<const std::byte> RowBytes(size_t column, size_t row) const = 0;

  /// Bytes of values delivered; for `raw` and `null`, of the samples covered.
  virtual uint64_t payload_bytes() const = 0;

  /// Keeps one column's memory valid and unchanged, even after the batch is dropped or filled
  /// again.
  virtual std::shared_ptr<const void> Keep(size_t column) const = 0;
};

}  // namespace pqfeed
