#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/store.h"
#include "pqfeed/schema.h"
#include "write/rewrite.h"
#include "write/rewritten_schema.h"
#include "write/source_files.h"

namespace arrow {
class MemoryPool;
}  // namespace arrow
namespace parquet {
class WriterProperties;
}  // namespace parquet

namespace pqfeed {

/// Columns whose chunks are copied in parts stay open in at most one part in this many of a file's
/// memory. The rest is for whichever column is being copied.
constexpr uint64_t kScannerShare = 3;

/// What all the files of one rewrite share.
struct RewriteJob {
  RewriteOptions options;
  std::shared_ptr<Store> from;
  std::shared_ptr<Store> to;
  std::vector<Column> tensors;
  /// For each file being written.
  uint64_t memory_bytes = 0;
};

/// RewriteOptions::memory_bytes, or the default.
uint64_t MemoryCeiling(const RewriteOptions& options);
/// As many as fit that, were they of the largest size.
size_t FootersAtOnce(const RewriteOptions& options);

/// The layout of a copy, for Arrow's writer.
std::shared_ptr<parquet::WriterProperties> CopyProperties(const RewriteOptions& options,
                                                          const RewrittenSchema& schema,
                                                          arrow::MemoryPool& pool);

/// All that decides the content of `source`'s copy.
std::string RewriteMarker(const RewriteJob& job, const SourceFile& source);

/// Writes, checks and commits one file, and returns its size. Calls `on_chunk` twice for each of
/// the copy's chunks, with its size in the source: when it is written, and when it is checked.
uint64_t RewriteFile(const RewriteJob& job, const SourceFile& source, const std::string& path,
                     const std::function<void(uint64_t bytes)>& on_chunk);

}  // namespace pqfeed
