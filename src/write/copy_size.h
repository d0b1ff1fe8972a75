#pragma once

#include <cstdint>

#include "format/footer.h"

namespace parquet {
class ColumnDescriptor;
}  // namespace parquet

namespace pqfeed {

/// A chunk's values once they are PLAIN. Of strings, only as far as the footer shows it.
uint64_t PlainBytes(const ChunkMetadata& chunk, const parquet::ColumnDescriptor& column);

}  // namespace pqfeed
