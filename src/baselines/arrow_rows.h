#pragma once

#include <cstdint>

#include "baselines/arrow_session.h"
#include "batch/column_writer.h"
#include "plan/runs.h"

namespace pqfeed {

/// Copies a run's rows from a leaf that Arrow decoded, checking each against the column's shape.
/// `first_row` is the number of the group's first row in its file. Returns the bytes delivered.
uint64_t CopyArrowRows(const Leaf& leaf, const ArrayPath& path, const RowRun& run,
                       uint64_t first_row, ColumnWriter& out);

}  // namespace pqfeed
