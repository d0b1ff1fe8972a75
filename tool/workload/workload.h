#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"
#include "pqfeed/loader.h"
#include "pqfeed/schema.h"
#include "pqfeed/storage_options.h"

namespace pqfeed {

/// An entry of dataset.parquet.columns.
struct WorkloadColumn {
  std::string name;
  DType dtype = DType::kFloat32;
  /// Values in a row: 1 is a scalar, more a fixed-size list.
  uint64_t size = 1;
  bool read = true;

  bool operator==(const WorkloadColumn&) const = default;
};

/// What to train on and how. The members bear the names and the defaults of DLIO's keys.
struct Workload {
  /// A built-in workload's name or a file's path. Empty if none was named: the dataset's shape then
  /// comes from its footers.
  std::string source;
  /// The keys that KEY=VALUE words have set, like "dataset.num_files_train".
  std::set<std::string> overridden;
  /// About keys that were not understood.
  std::vector<std::string> warnings;

  std::string model_name = "default";

  std::string data_folder = "./data/";
  std::string format = "parquet";
  uint64_t num_files_train = 8;
  uint64_t num_files_eval = 0;
  uint64_t num_samples_per_file = 1;
  uint64_t num_subfolders_train = 0;
  uint64_t num_subfolders_eval = 0;
  std::string file_prefix = "img";
  /// Bytes in a sample where there are no `columns`.
  uint64_t record_length = 65536;
  /// "none", "snappy", "gzip", "zstd", "lz4" or "brotli".
  std::string compression = "none";
  uint64_t row_group_size = 1024;
  std::vector<WorkloadColumn> columns;

  uint64_t batch_size = 1;
  uint64_t read_threads = 1;
  uint64_t prefetch_size = 2;
  bool file_shuffle = false;
  /// Shuffle::kNone, kSamples or kBlocks.
  Shuffle sample_shuffle = Shuffle::kNone;
  /// Bytes, for the block shuffle. DLIO has neither.
  uint64_t shuffle_buffer_bytes = LoaderOptions().window_bytes;
  bool odirect = false;

  uint64_t epochs = 1;
  double computation_time = 0;
  double computation_time_stdev = 0;
  /// A cap on each epoch; 0 for none, which DLIO writes as -1.
  uint64_t total_training_steps = 0;
  uint64_t seed = 123;
  bool seed_change_epoch = true;

  /// The utilization that passes, as a fraction.
  double au = 0.9;

  /// "local_fs", "parallel_fs", "direct_fs" or "s3".
  std::string storage_type = "local_fs";
  std::string storage_root;
  /// Of these two, only "direct" matters.
  std::string storage_library;
  std::string uri_scheme;
  S3Options s3;
  /// storage.storage_options.columns.
  std::vector<std::string> storage_columns;

  bool named() const { return !source.empty(); }
  /// Whether the user asked for this key's value, by naming a workload or by overriding the key.
  bool Specifies(const std::string& key) const { return named() || overridden.contains(key); }

  Shuffle shuffle() const;
  /// Whether any of DLIO's ways to ask for O_DIRECT is set.
  bool DirectIo() const;
  /// Bytes in a sample as generated.
  uint64_t SampleBytes() const;
  /// The columns to read; empty for all.
  std::vector<std::string> ColumnsToRead() const;
  /// Where the workload says its data is, as a path or an s3:// address; empty if it does not say.
  std::string DataPath() const;
};

std::vector<std::string> BuiltInWorkloadNames();

/// A built-in workload or a DLIO YAML file; for "", flux_b200 unshuffled and not named().
/// Throws kUsage, naming the file, the line, the key and the cause.
Workload LoadWorkload(const std::string& source);

/// Throws kUsage for a workload that pqfeed cannot run. Call it after the overrides.
void CheckWorkload(const Workload& workload);

/// Whether a word is KEY=VALUE rather than a path, which may also hold a '='.
bool IsOverride(const std::string& word);
/// Applies KEY=VALUE, with or without "++workload." in front. An unknown key adds a warning; a bad
/// value throws kUsage.
void ApplyOverride(Workload& workload, const std::string& word);
/// The KEY of such a word, as in `overridden`.
std::string OverrideKey(std::string_view word);
/// Whether the key is one that pqfeed acts on.
bool IsWorkloadKey(const std::string& key);
/// Whether the key changes the files that `generate` writes.
bool KeyChangesData(const std::string& key);
/// The words of a command, fit to be shown or saved: those that hold secrets are left out.
std::vector<std::string> WithoutSecrets(const std::vector<std::string>& words);

/// Throws kCorrupt, naming the key, if the files are not what the workload specifies. Then sets the
/// workload's shape to theirs. `data` is for messages.
void FitToDataset(Workload& workload, const DatasetInfo& dataset, const std::string& data);

/// By DLIO's dotted keys, with "name" beside them. Holds no secrets.
Json WorkloadJson(const Workload& workload);

/// For a child process: everything but the warnings, secrets included.
std::string SerializeWorkload(const Workload& workload);
Workload DeserializeWorkload(const std::string& text);

}  // namespace pqfeed
