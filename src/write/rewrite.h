#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "pqfeed/storage_options.h"

namespace pqfeed {

struct RewriteOptions {
  /// The columns to keep, by the names that readers take; all if empty.
  std::vector<std::string> columns;
  /// Store binary columns that hold .npy files as tensors.
  bool decode_npy = false;
  /// As DatasetOptions has them. With any, only the files that a reader takes are copied.
  std::string split;
  std::string config;
  uint64_t max_files = 0;
  /// Copy only about this much of what a reader would read, stored or uncompressed, whichever is
  /// more: the first row groups of files spread over the dataset. 0 for everything.
  uint64_t sample_bytes = 0;
  /// Rows in each row group but a file's last; 0 keeps the source's row groups.
  uint64_t row_group_rows = 0;
  /// none, snappy, gzip, zstd, lz4 or brotli.
  std::string compression = "none";
  bool write_checksums = false;
  /// Of the source's pages, where they have any.
  bool verify_checksums = true;
  /// A page ends with the first row that brings it to this size.
  uint64_t page_bytes = uint64_t{32} << 10;
  S3Options s3;
  /// At most this many files at once, as memory allows; 0 for one per core.
  size_t threads = 0;
  /// Ceiling for the process; 0 for the machine's default.
  uint64_t memory_bytes = 0;
  /// In any unit. Called from any thread, one call at a time.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
};

struct RewriteResult {
  uint64_t files_written = 0;
  /// Files that an earlier run had finished.
  uint64_t files_kept = 0;
  /// These three are of the files written.
  uint64_t rows = 0;
  uint64_t source_bytes = 0;
  uint64_t bytes_written = 0;
  /// The .npy columns that became tensors, and those that could not, as some rows may be null.
  std::vector<std::string> tensors;
  std::vector<std::string> left_as_blobs;
};

/// Copies every Parquet file of `source` (a file, a glob, or a folder with all that is below it) to
/// the same place below `destination`, with the same rows and schema, but PLAIN, in small pages and
/// with a page index. Each is read back and compared before it gets its name. Replaces, hides and
/// joins no other data (kUsage), and keeps what an earlier run finished. Honours CancelScope.
RewriteResult RewriteDataset(const std::string& source, const std::string& destination,
                             const RewriteOptions& options = {});

}  // namespace pqfeed
