#pragma once

#include <cstdint>
#include <string>

#include "write/rewrite.h"

namespace parquet {
class ColumnDescriptor;
}  // namespace parquet

namespace pqfeed {

struct ChunkMetadata;

/// A chunk's values once they are PLAIN. Of strings, only as far as the footer shows it.
uint64_t PlainBytes(const ChunkMetadata& chunk, const parquet::ColumnDescriptor& column);

struct CopySize {
  /// Of the files that would be copied.
  uint64_t source_bytes = 0;
  uint64_t estimated_bytes = 0;
};

/// What RewriteDataset would write, for options that choose only files and columns. It reads every
/// footer, and copies the start of `groups` row groups to nowhere. Throws as a rewrite would.
CopySize EstimateCopySize(const std::string& source, const RewriteOptions& options, size_t groups);

}  // namespace pqfeed
