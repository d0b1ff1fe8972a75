#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pqfeed/batch.h"
#include "pqfeed/error.h"
#include "pqfeed/filter.h"
#include "pqfeed/row_selection.h"
#include "pqfeed/schema.h"
#include "pqfeed/stats.h"
#include "pqfeed/storage_options.h"

namespace pqfeed {

/// All but kPaged need the library pqfeed::baselines.
enum class ReaderKind {
  kReopen,      // per sample: open, parse the footer, decode the row group with Arrow, close
  kHandle,      // keeps handles and footers
  kPersistent,  // also caches decoded row groups
  kPaged,       // reads only the pages it needs, straight into the batch
  kRaw,         // fetches the samples' bytes and decodes nothing
  kNull,        // does nothing and has no buffers: the harness's own ceiling
};

std::string_view Name(ReaderKind kind);
/// Throws kUsage, listing the names.
ReaderKind ParseReaderKind(std::string_view name);
bool DeliversSamples(ReaderKind kind);

/// A column's numbers in another type than the files have, or its nulls replaced.
struct Cast {
  std::string column;
  std::optional<DType> dtype;
  /// Delivered in place of null values, and the column then has no mask for them.
  std::optional<double> fill;
};

/// Scalar columns delivered as one matrix of `columns.size()` values a row. One comes on its own as
/// well only if DatasetOptions::columns names it.
struct Stack {
  std::string name;
  std::vector<std::string> columns;
  DType dtype = DType::kFloat32;
  /// Delivered in place of nulls. Without it a null is an error, unless its column has a fill.
  std::optional<double> fill;
};

/// A column of strings or integers, in lists too, delivered as int64 codes. Give `values` or
/// `buckets`.
struct Codes {
  std::string column;
  /// A value's code is its place here. Other values and nulls get `values.size()`.
  std::vector<Literal> values;
  /// A value's code is its XXH64, with seed 0, modulo this. An integer is hashed as 8 bytes, lowest
  /// first. Nulls get 0.
  uint64_t buckets = 0;
};

/// How messages spell an option: `DatasetOptions::columns`, `columns=` or `--columns`.
enum class Interface { kCpp, kPython, kCommandLine };

struct TablePlan;

struct DatasetOptions {
  /// The columns to deliver; all if empty. They come in the first file's order.
  std::vector<std::string> columns;
  /// List columns to deliver as values and offsets even where their rows look equal in length.
  std::vector<std::string> ragged;
  /// Deliver binary columns that hold .npy files as tensors.
  bool decode_npy = false;
  /// Use only the first files; 0 for all.
  size_t max_files = 0;
  /// Take one split, as a dataset card or the names of folders and files give it.
  std::string split;
  /// Which `key=value` folder names become columns, beside those that `columns` names: every one
  /// or none. By default, where `columns` is empty, those below the path.
  std::optional<bool> partitions;
  std::vector<Cast> casts;
  /// They come after the other columns.
  std::vector<Stack> stacks;
  Interface interface = Interface::kCpp;
  /// Deliver no other columns than the stacks.
  bool stacks_only = false;
  /// Columns to describe as having nulls at every level, whatever the footers count.
  std::vector<std::string> nullable;
  /// Where a null struct looks like one whose fields are all null, add a last column that tells
  /// them apart: see Column::masks_struct.
  bool struct_masks = false;
  /// The DatasetInfo::files of an earlier reader, to take in place of listing the paths again.
  std::vector<DataFile> listing;
  /// Take one config of a Hugging Face dataset; the default one if empty.
  std::string config;
  /// Set by Reader::OpenAll: a path to a file means all its stored rows, even inside a table.
  bool is_list = false;
  /// The Python package makes it, for a Delta or Iceberg table.
  std::shared_ptr<const TablePlan> table;
  /// Casts, fills and stacks then apply to the codes.
  std::vector<Codes> codes;
};

struct ReaderOptions {
  ReaderKind kind = ReaderKind::kPaged;
  DatasetOptions dataset;
  StorageOptions storage;
  /// Ceiling for batches, caches, metadata and loads in flight. 0 takes half of the machine's
  /// memory, or of the container's limit, shared among the job's ranks on this host.
  uint64_t memory_bytes = 0;
  /// The part of `memory_bytes` that the rest of the process takes.
  uint64_t process_bytes = 0;
  /// Keep this much decoded data for re-reads. With 0, only what is still being read is kept.
  uint64_t cache_bytes = 0;
  bool verify_checksums = true;
  /// A folder in which remote bytes are kept for all of this user's processes, or empty for none.
  /// Local files are not copied there.
  std::string disk_cache;
  uint64_t disk_cache_bytes = uint64_t{100} << 30;
};

/// Sample ids in, batches filled. Thread-safe. Owns the file handles, footers and caches.
/// After an error the batch's content is undefined, and the reader can still be used.
class Reader {
 public:
  /// Lists the files and checks every footer. `path` is a file, a folder, a glob or an s3://
  /// address; docs/datasets.md says which files they stand for.
  static std::shared_ptr<Reader> Open(const std::string& path, const ReaderOptions& options = {});
  /// Several of those, joined in the order given.
  static std::shared_ptr<Reader> OpenAll(const std::vector<std::string>& paths,
                                         const ReaderOptions& options = {});

  virtual ~Reader() = default;

  virtual ReaderKind kind() const = 0;
  virtual const DatasetInfo& dataset() const = 0;
  virtual ReaderStats stats() const = 0;

  /// Room for up to `rows` samples. `buffers`, if given, has an entry per column: the caller's
  /// memory for a fixed column's values, or an empty span for memory of the batch's own.
  virtual std::unique_ptr<Batch> NewBatch(size_t rows,
                                          std::span<const std::span<std::byte>> buffers) = 0;
  std::unique_ptr<Batch> NewBatch(size_t rows) { return NewBatch(rows, {}); }

  /// Fills `batch` with these samples, keeping order and duplicates.
  /// Up to `threads` threads take part, the caller's among them; with 0, one for each core.
  virtual void Read(std::span<const uint64_t> ids, Batch& batch, size_t threads) = 0;
  void Read(std::span<const uint64_t> ids, Batch& batch) { Read(ids, batch, 1); }

  /// The samples that pass, for LoaderOptions::selection. It reads only the filter's columns, which
  /// need not be delivered, and the processes of a host share the result. Throws kUsage for a
  /// column that is not there, or a value that it cannot be compared with.
  std::shared_ptr<const RowSelection> Select(const Filter& filter);

  /// Forgets cached data, so that it is read from storage again. Handles, footers and page maps
  /// stay.
  virtual void DropCachedData() = 0;
};

}  // namespace pqfeed
