#include "write/copy_size.h"

#include <parquet/schema.h>

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {

uint64_t PlainBytes(const ChunkMetadata& chunk, const parquet::ColumnDescriptor& column) {
  const auto values = static_cast<uint64_t>(
      std::clamp<int64_t>(std::max<int64_t>(chunk.entries, 0) - std::max<int64_t>(chunk.nulls, 0),
                          0, int64_t{1} << 40));
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return CeilDiv(values, 8);
    case parquet::Type::BYTE_ARRAY:
      return chunk.text_bytes > 0
                 ? chunk.text_bytes + 4 * values
                 : std::max<uint64_t>(std::max<int64_t>(chunk.uncompressed_bytes, 0), 4 * values);
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return values * std::min(column.type_length(), 1 << 20);
    default:
      return values * parquet::GetTypeByteSize(column.physical_type());
  }
}

}  // namespace pqfeed
