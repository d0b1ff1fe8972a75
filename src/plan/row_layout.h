#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pqfeed/schema.h"

namespace pqfeed {

/// How a shuffle window holds a row.
///
/// Picking a random row from separate columns would miss the processor's cache once for each. So a
/// row's id, small values and null flags are packed side by side into one record. Long and variable
/// values are worth a miss and not a copy: they stay in the batch that they were read into.
struct RowLayout {
  struct Field {
    enum class Kind { kId, kValues, kValid };

    Kind kind = Kind::kId;
    size_t column = 0;
    size_t bytes = 0;
    size_t offset = 0;
  };

  /// Neighbouring fields of one width that are moved together, as a vector of kVectorBytes; or else
  /// a single field.
  struct Group {
    size_t first = 0;
    size_t count = 1;
  };
  static constexpr size_t kVectorBytes = 16;

  explicit RowLayout(const std::vector<Column>& columns);

  /// Widest first, so that those of one width are neighbours.
  std::vector<Field> fields;
  std::vector<Group> groups;
  size_t record_bytes = 0;
  /// The columns whose values are not in the record.
  std::vector<size_t> unpacked;
};

/// What an average row counts for in LoaderOptions::window_bytes. The block shuffle's order depends
/// on it, and so on the size of a record, and saved states on that order.
uint64_t WindowRowBytes(const DatasetInfo& dataset);

}  // namespace pqfeed
