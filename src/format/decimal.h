#pragma once

#include <cstdint>

#include "format/bytes.h"

/// A decimal is an integer, as a number or as big-endian two's complement, divided by ten to the
/// power of its scale. These throw kUnsupported for one that does not fit the result.
namespace pqfeed {

int64_t DecimalToInt64(Bytes big_endian);

/// The nearest double. Without `may_round`, it must not be the nearest to a neighbour too.
double DecimalToDouble(int64_t unscaled, int32_t scale, bool may_round);
double DecimalToDouble(Bytes big_endian, int32_t scale, bool may_round);

}  // namespace pqfeed
