#include "plan/row_layout.h"

#include <algorithm>
#include <functional>

namespace pqfeed {
namespace {

constexpr uint64_t kWidestField = 256;

}  // namespace

RowLayout::RowLayout(const std::vector<Column>& columns) {
  fields.push_back({.kind = Field::Kind::kId, .bytes = sizeof(uint64_t)});
  for (size_t index = 0; index < columns.size(); ++index) {
    const Column& column = columns[index];
    if (!column.is_fixed() || column.row_bytes() > kWidestField) {
      unpacked.push_back(index);
    } else if (column.row_bytes() > 0) {
      fields.push_back({Field::Kind::kValues, index, column.row_bytes()});
    }
    if (column.nullable) {
      fields.push_back({Field::Kind::kValid, index, 1});
    }
  }
  std::ranges::stable_sort(fields, std::greater(), &Field::bytes);
  for (Field& field : fields) {
    field.offset = record_bytes;
    record_bytes += field.bytes;
  }
  for (size_t first = 0; first < fields.size(); first += groups.back().count) {
    const size_t bytes = fields[first].bytes;
    const size_t lanes = kVectorBytes % bytes == 0 ? kVectorBytes / bytes : 1;
    size_t count = 1;
    while (count < lanes && first + count < fields.size() && fields[first + count].bytes == bytes) {
      ++count;
    }
    // A vector that is mostly empty is slower than moving its fields one by one.
    groups.push_back({first, 3 * count > lanes ? count : 1});
    if (groups.back().count > 1) {
      record_bytes = std::max(record_bytes, fields[first].offset + kVectorBytes);
    }
  }
}

uint64_t WindowRowBytes(const DatasetInfo& dataset) {
  const RowLayout layout(dataset.columns);
  if (layout.unpacked.empty()) {
    return layout.record_bytes;
  }
  uint64_t batch_bytes = dataset.sample_bytes + sizeof(uint64_t);
  for (const Column& column : dataset.columns) {
    batch_bytes += column.offset_levels() * sizeof(int64_t) + (column.nullable ? 1 : 0);
  }
  return layout.record_bytes + batch_bytes;
}

}  // namespace pqfeed
