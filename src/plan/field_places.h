#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "catalog/records.h"

namespace pqfeed {

/// Where a scalar field lies among a row group's decoded values. Neighbouring fields share records
/// of about a cache line, so that picking a row from a wide table misses the cache a few times, and
/// not once for each column.
struct FieldPlace {
  /// The first field of those that share the records.
  size_t first_field = 0;
  size_t offset = 0;
  size_t record_bytes = 0;
};

inline bool IsScalar(const Field& field) {
  return field.column.is_fixed() && field.column.shape.empty() && field.lengths.empty() &&
         !field.npy;
}

/// By field; only those of scalars mean anything. A nullable field's value is followed by a byte
/// that is 0 for a null.
std::vector<FieldPlace> PlaceFields(std::span<const Field> fields);

}  // namespace pqfeed
