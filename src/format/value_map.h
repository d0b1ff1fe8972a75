#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "format/leaf.h"

namespace pqfeed {

/// Gives a whole number for each of a column's values, to deliver in its place. A dictionary's
/// values are mapped once, and its rows then only looked up. Immutable.
class ValueMap {
 public:
  /// `source` is the type that it takes values in: kInt64, kUInt64, kFloat64 or kBinary.
  explicit ValueMap(DType source) : source_(source) {}
  virtual ~ValueMap() = default;

  DType source() const { return source_; }
  /// Replaces the bits of each number.
  virtual void MapNumbers(std::span<uint64_t> numbers) const = 0;
  virtual uint64_t MapBytes(std::string_view value) const = 0;

  /// For a value as Leaf::constant has it, which is how it is returned too.
  std::string MapConstant(DType dtype, std::string_view value, DType delivered) const;

 private:
  DType source_;
};

}  // namespace pqfeed
