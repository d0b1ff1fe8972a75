#include "write/slab.h"

#include <parquet/column_writer.h>
#include <parquet/schema.h>

#include <algorithm>

namespace pqfeed {

uint64_t BlobBytes(const Slab& slab, const parquet::ColumnDescriptor& column) {
  uint64_t bytes = 0;
  if (column.physical_type() == parquet::Type::BYTE_ARRAY) {
    for (const parquet::ByteArray& value :
         std::span(static_cast<const parquet::ByteArray*>(slab.values), slab.value_count)) {
      bytes += value.len;
    }
  } else if (column.physical_type() == parquet::Type::FIXED_LEN_BYTE_ARRAY) {
    bytes = slab.value_count * column.type_length();
  }
  return bytes;
}

void WriteSlab(parquet::ColumnWriter& writer, const Slab& slab) {
  VisitPhysical(writer.type(), [&]<typename Physical>(Physical) {
    dynamic_cast<parquet::TypedColumnWriter<Physical>&>(writer).WriteBatch(
        static_cast<int64_t>(slab.entries), slab.definition, slab.repetition,
        static_cast<const typename Physical::c_type*>(slab.values));
  });
}

RowEncoder::RowEncoder(DType dtype, uint64_t size, bool is_list, uint64_t total_rows)
    : dtype_(dtype),
      value_bytes_(is_list ? ByteWidth(dtype) : size * ByteWidth(dtype)),
      slab_rows_(std::clamp<uint64_t>(kSlabValues / size, 1, total_rows)),
      definition_(slab_rows_ * (is_list ? size : 1), is_list ? 3 : 1),
      repetition_(is_list ? definition_.size() : 0, 1) {
  for (size_t start = 0; start < repetition_.size(); start += size) {
    repetition_[start] = 0;
  }
}

Slab RowEncoder::Encode(std::span<const std::byte> rows) {
  const size_t count = rows.size() / value_bytes_;
  return {.entries = count,
          .definition = definition_.data(),
          .repetition = repetition_.empty() ? nullptr : repetition_.data(),
          .values = ToPhysical(rows),
          .value_count = count};
}

template <typename Narrow>
const void* RowEncoder::Widen(std::span<const std::byte> values) {
  const auto* first = reinterpret_cast<const Narrow*>(values.data());
  const std::span numbers(first, values.size() / sizeof(Narrow));
  integers_.assign(numbers.begin(), numbers.end());
  return integers_.data();
}

const void* RowEncoder::ToPhysical(std::span<const std::byte> values) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  switch (dtype_) {
    case DType::kInt8:
      return Widen<int8_t>(values);
    case DType::kInt16:
      return Widen<int16_t>(values);
    case DType::kUInt8:
      return Widen<uint8_t>(values);
    case DType::kUInt16:
      return Widen<uint16_t>(values);
    case DType::kFloat16:
      halves_.clear();
      for (size_t at = 0; at < values.size(); at += value_bytes_) {
        halves_.emplace_back(bytes + at);
      }
      return halves_.data();
    case DType::kString:
    case DType::kBinary:
      blobs_.clear();
      for (size_t at = 0; at < values.size(); at += value_bytes_) {
        blobs_.emplace_back(static_cast<uint32_t>(value_bytes_), bytes + at);
      }
      return blobs_.data();
    default:
      return bytes;
  }
}

}  // namespace pqfeed
