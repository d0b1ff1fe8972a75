#pragma once

#include <parquet/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pqfeed/schema.h"

namespace parquet {
class ColumnDescriptor;
class ColumnWriter;
}  // namespace parquet

namespace pqfeed {

/// Columns move a slab at a time, so that memory does not grow with the row group.
constexpr uint64_t kSlabValues = uint64_t{1} << 16;

/// A stretch of a column as Arrow's column readers and writers see it. It borrows its memory.
struct Slab {
  size_t entries = 0;
  /// `entries` each, or null where the column has no such levels.
  const int16_t* definition = nullptr;
  const int16_t* repetition = nullptr;
  /// Of the physical type's c_type. Nulls have an entry, but no value.
  const void* values = nullptr;
  size_t value_count = 0;
};

/// Calls `visit` with a value of parquet::Int32Type or whichever stands for `type`.
template <typename Visitor>
auto VisitPhysical(parquet::Type::type type, Visitor visit) {
  switch (type) {
    case parquet::Type::BOOLEAN:
      return visit(parquet::BooleanType());
    case parquet::Type::INT32:
      return visit(parquet::Int32Type());
    case parquet::Type::INT64:
      return visit(parquet::Int64Type());
    case parquet::Type::INT96:
      return visit(parquet::Int96Type());
    case parquet::Type::FLOAT:
      return visit(parquet::FloatType());
    case parquet::Type::DOUBLE:
      return visit(parquet::DoubleType());
    case parquet::Type::BYTE_ARRAY:
      return visit(parquet::ByteArrayType());
    default:
      return visit(parquet::FLBAType());
  }
}

/// Bytes of the values themselves, for the types that point to theirs; else 0.
uint64_t BlobBytes(const Slab& slab, const parquet::ColumnDescriptor& column);

void WriteSlab(parquet::ColumnWriter& writer, const Slab& slab);

/// Makes slabs of equal rows without nulls, for a nullable column or list of nullable values. Going
/// round Arrow's arrays spares building the same levels for every row.
class RowEncoder {
 public:
  /// `size` is the values in a row, or for strings and binary its bytes.
  RowEncoder(DType dtype, uint64_t size, bool is_list, uint64_t total_rows);

  /// The most rows in one call.
  uint64_t slab_rows() const { return slab_rows_; }
  /// `rows` holds values at their own width. The result is valid while it is, until the next call.
  Slab Encode(std::span<const std::byte> rows);

 private:
  template <typename Narrow>
  const void* Widen(std::span<const std::byte> values);
  const void* ToPhysical(std::span<const std::byte> values);

  DType dtype_;
  uint64_t value_bytes_;
  uint64_t slab_rows_;
  std::vector<int16_t> definition_;
  std::vector<int16_t> repetition_;
  std::vector<int32_t> integers_;
  std::vector<parquet::FLBA> halves_;
  std::vector<parquet::ByteArray> blobs_;
};

}  // namespace pqfeed
