#pragma once

#include <span>

#include "plan/row_layout.h"

namespace pqfeed {

/// Writes records side by side. `columns` has each field's values, row after row.
void PackRecords(const RowLayout& layout, std::span<const std::byte* const> columns, size_t rows,
                 std::byte* records);
/// The reverse, for the records that `picks` names.
void UnpackRecords(const RowLayout& layout, const std::byte* records,
                   std::span<const uint32_t> picks, std::span<std::byte* const> columns);

}  // namespace pqfeed
