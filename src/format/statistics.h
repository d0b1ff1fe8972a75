#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/bytes.h"

namespace pqfeed {

/// No value lies outside them, except NaN. They are PLAIN values, without a byte array's length.
struct Bounds {
  std::string min;
  std::string max;
  bool max_is_exact = false;
};

/// What a writer says of the values in a chunk or a page.
struct Statistics {
  std::optional<Bounds> bounds;
  std::optional<uint64_t> nulls;
};

/// Those of each data page. Throws kCorrupt.
std::vector<Statistics> ParseColumnIndex(Bytes index);

}  // namespace pqfeed
