#include "batch/batch_format.h"

#include <algorithm>

#include "base/checked.h"
#include "batch/column_buffers.h"

namespace pqfeed {

uint64_t BatchFormat::BytesFor(size_t rows) const {
  // An id, its run, and where that goes.
  constexpr uint64_t kPlanBytes = 56;
  if (!delivers_samples) {
    return 0;
  }
  uint64_t fixed = 0;
  uint64_t beside = kPlanBytes;
  for (const Column& column : columns) {
    fixed += column.is_fixed() ? column.row_bytes() : 0;
    beside += 2 * sizeof(int64_t) * column.offset_levels() + (column.nullable ? 1 : 0);
  }
  for (const Field& field : fields) {
    beside += IsRearranged(field) ? field.column.row_bytes() : 0;
  }
  const uint64_t variable = sample_bytes - std::min(sample_bytes, fixed);
  return CheckedAdd(CheckedMul(fixed + beside + variable + variable / 2, rows),
                    fields.size() * ColumnBuffers::kOwnBytes);
}

BatchFormat BatchFormat::Gathered() const {
  BatchFormat format = *this;
  format.fields.clear();
  for (size_t index = 0; index < columns.size(); ++index) {
    format.fields.push_back({.column = columns[index], .output = index});
  }
  return format;
}

BatchFormat BatchFormat::PointingAtStrings() const {
  BatchFormat format = *this;
  format.points_at_strings = true;
  for (Column& column : format.columns) {
    column.dtype = column.is_bytes() ? DType::kUInt64 : column.dtype;
  }
  return format;
}

}  // namespace pqfeed
