#pragma once

#include <arrow/array/data.h>

#include <cstdint>
#include <span>

#include "format/leaf.h"

namespace pqfeed {

/// Writes `count` numbers of an array, from `first` on, in the delivered type. Those whose byte in
/// `valid`, if that is not empty, is 0 become `null_value`. Throws kUnsupported for one that does
/// not fit. It shares no code with the default reader's conversions, which it is there to check.
void CopyArrowNumbers(const arrow::ArrayData& array, const ValueType& stored, int64_t first,
                      int64_t count, std::span<const uint8_t> valid, DType delivered,
                      const std::byte* null_value, std::byte* out);

}  // namespace pqfeed
