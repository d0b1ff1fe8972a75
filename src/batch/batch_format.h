#pragma once

#include <vector>

#include "catalog/records.h"

namespace pqfeed {

/// What every batch of one kind has in common.
struct BatchFormat {
  std::vector<Column> columns;
  std::vector<Field> fields;
  uint64_t sample_bytes = 0;
  bool delivers_samples = true;
  /// A string is held as one uint64, the address of its length, which its bytes follow. `columns`
  /// then say so, and `fields` do not.
  bool points_at_strings = false;

  /// What a batch of this many rows is expected to take.
  uint64_t BytesFor(size_t rows) const;
  /// The same columns, with `points_at_strings`.
  BatchFormat PointingAtStrings() const;
  /// The same columns for rows that are decoded already, with a plain field for each.
  BatchFormat Gathered() const;
};

/// Decoded into scratch memory, and moved to its column afterwards.
inline bool IsRearranged(const Field& field) {
  return field.stack_position.has_value() || !field.permutation.empty();
}

}  // namespace pqfeed
