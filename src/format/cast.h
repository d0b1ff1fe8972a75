#pragma once

#include <cstddef>

#include "pqfeed/schema.h"

namespace pqfeed {

/// The binary digits of a float type.
constexpr int SignificantBits(DType dtype) {
  return dtype == DType::kFloat16 ? 11 : dtype == DType::kFloat32 ? 24 : 53;
}

/// Converts `count` numbers, at any alignment, by the rules of Converter.
void CastNumbers(DType from, const std::byte* values, size_t count, DType to, std::byte* out);

}  // namespace pqfeed
