#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <string_view>

#include "format/leaf.h"
#include "pqfeed/filter.h"

namespace pqfeed {

/// Where a filter's value lies among a column's, which are turned into keys that sort as they do.
/// An empty key lies past all others.
template <typename Key>
struct Position {
  /// The first key that is not less than the value, and the first that is greater.
  std::optional<Key> at;
  std::optional<Key> after;
};

/// How one file's values of a column are compared.
struct Domain {
  const Column& column;
  /// The type that values are decoded to, as for ValueMap.
  DType source = DType::kInt64;
  /// They are decimals with this scale, decoded as the integers that are stored.
  std::optional<int32_t> scale;
  /// The values were texts in the names of folders.
  bool from_folders = false;
};

/// Numbers have 64-bit keys. Those of floats have NaNs at both ends, and -0 just before 0.
inline uint64_t KeyOfNumber(DType source, uint64_t bits) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const uint64_t negative = source == DType::kFloat64 ? 0 - (bits >> 63) : 0;
  return source == DType::kUInt64 ? bits : bits ^ (kSign | negative);
}

inline uint64_t KeyOfFloat(double number) {
  return KeyOfNumber(DType::kFloat64, std::bit_cast<uint64_t>(number));
}

/// A string or a UUID as the column would store it; empty for other values. Throws kUsage if the
/// column holds UUIDs and this is none, neither as 16 bytes nor as text.
std::optional<std::string> AsStored(const Column& column, const Literal& value);

/// Byte arrays are their own keys, unless they are decimals.
using DecimalKey = std::array<char, 80>;
DecimalKey KeyOfDecimal(std::string_view big_endian);

// These take no null, and throw kUsage if the column cannot be compared with the value. They give
// nothing for NaN. In a set, values are first converted to the column's type as pyarrow does it.

std::optional<Position<uint64_t>> FindNumber(const Domain& domain, const Literal& value,
                                             bool in_set);
std::optional<Position<std::string>> FindBytes(const Domain& domain, const Literal& value,
                                               bool in_set);

}  // namespace pqfeed
