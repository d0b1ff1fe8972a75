#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "pqfeed/schema.h"

/// What the schema says about one stored column, as far as decoding its pages depends on it.
namespace pqfeed {

constexpr size_t kMaxListDepth = 8;

/// Carries Parquet's numbers.
enum class PhysicalType : uint8_t {
  kBoolean,
  kInt32,
  kInt64,
  kInt96,
  kFloat,
  kDouble,
  kByteArray,
  kFixedLenByteArray,
};

class ValueMap;

struct ValueType {
  PhysicalType physical = PhysicalType::kInt32;
  /// Bytes in a value of kFixedLenByteArray.
  uint32_t length = 0;
  /// What this file's values stand for: kUInt16 or kInt8 in kInt32, kFloat16 in two bytes, kString,
  /// and so on. INT96 is kInt64 nanoseconds. A decimal is kInt64 with scale 0, else kFloat64.
  DType dtype = DType::kInt32;
  bool decimal = false;
  int32_t scale = 0;
  /// A decimal may become the nearest float64 even if that is its neighbour's too.
  bool may_round = false;
  /// Times are delivered in a unit this many steps of a thousand finer, or if negative, coarser.
  int8_t unit_steps = 0;
  /// If set, its numbers are delivered in place of the values.
  std::shared_ptr<const ValueMap> map;

  bool operator==(const ValueType&) const = default;
};

/// What a column's repetition and definition levels mean.
struct Nesting {
  /// A value is null below this level.
  uint8_t max_definition = 0;
  /// For each level of lists, outermost first, the definition level from which the list has an
  /// item. One less is an empty list, and anything lower a null one.
  std::vector<uint8_t> item_definition;
  /// The lists around a struct that the leaf lies in, and whether that struct is there.
  struct Outline {
    uint8_t depth = 0;
    /// The level from which it is. Without one, every slot inside the lists is null, which gives a
    /// field that the file lacks.
    std::optional<uint8_t> definition;

    bool operator==(const Outline&) const = default;
  };
  /// Set to read only that, and no values.
  std::optional<Outline> outline;

  /// The level from which a slot is not null, where that would otherwise be `level`.
  uint8_t ValidFrom(uint8_t level) const {
    return outline ? std::min(level, outline->definition.value_or(level)) : level;
  }

  size_t depth() const { return item_definition.size(); }
  bool operator==(const Nesting&) const = default;
};

/// Called before memory that grows with the data is allocated, with the additional bytes. It throws
/// if there is no room.
using Charge = std::function<void(uint64_t bytes)>;

}  // namespace pqfeed
