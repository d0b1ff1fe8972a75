#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "pqfeed/schema.h"

namespace pqfeed {

/// A key that differs unrecognisably for each `part`.
uint64_t DeriveKey(uint64_t key, uint64_t part);

/// Fills one row, at the type's own width, with values that depend on nothing but the arguments and
/// that neither compress nor deduplicate. Floats are finite, and strings are ASCII.
void FillRow(DType dtype, uint64_t column_key, uint64_t row, std::span<std::byte> out);

}  // namespace pqfeed
