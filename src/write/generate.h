#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "pqfeed/schema.h"
#include "pqfeed/storage_options.h"

namespace pqfeed {

struct GeneratedColumn {
  std::string name;
  DType dtype = DType::kFloat32;
  /// Values in a row: 1 is a scalar, more a fixed-size list. For string and binary, the bytes.
  uint64_t size = 1;
};

struct GeneratedSplit {
  uint64_t files = 0;
  uint64_t subfolders = 0;
};

/// A dataset in DLIO's naming and page layout. Equal specs give equal values.
struct GenerateSpec {
  std::vector<GeneratedColumn> columns;
  GeneratedSplit train;
  GeneratedSplit valid;
  uint64_t rows_per_file = 1;
  uint64_t rows_per_group = 1024;
  std::string file_prefix = "img";
  /// none, snappy, gzip, zstd, lz4 or brotli.
  std::string compression = "none";
  uint64_t seed = 123;
};

/// What a spec will take. Sizes in storage are estimates that err a little on the large side.
struct GeneratePlan {
  uint64_t files = 0;
  /// Bytes of values in one row.
  uint64_t sample_bytes = 0;
  uint64_t file_bytes = 0;
  uint64_t total_bytes = 0;
  /// Memory for each file being written at once.
  uint64_t writer_memory_bytes = 0;
};

/// Touches no storage. Throws kUsage for a spec that cannot be written.
GeneratePlan PlanDataset(const GenerateSpec& spec);

struct GenerateOptions {
  /// Only the S3 settings matter: files are always written through the page cache.
  StorageOptions storage;
  /// At most this many files at once, as memory allows; 0 for one per core.
  size_t threads = 0;
  /// Ceiling for the process; 0 for the machine's default.
  uint64_t memory_bytes = 0;
  /// This process writes every `world_size`-th file, from file `rank`.
  size_t rank = 0;
  size_t world_size = 1;
  /// Bytes of values written, of those that this process has to write. Called often, from any
  /// thread, one call at a time.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
  /// Called once, when the checks have passed and nothing is written yet. Ranks meet here, so that
  /// none writes where another refuses.
  std::function<void()> before_writing;
};

/// Of this process's share.
struct GenerateResult {
  uint64_t files_written = 0;
  /// Files that an earlier run had finished.
  uint64_t files_kept = 0;
  uint64_t bytes_written = 0;
  size_t threads = 0;
};

/// Writes `folder`/train and `folder`/valid, keeping the files that an earlier run of the same spec
/// finished. Before writing anything, throws if that would hide or join other data (kUsage), or if
/// space (kIo) or memory (kMemory) is short. Honours CancelScope, and never leaves half a file.
GenerateResult GenerateDataset(const std::string& folder, const GenerateSpec& spec,
                               const GenerateOptions& options = {});

}  // namespace pqfeed
