#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pqfeed/batch.h"
#include "pqfeed/error.h"
#include "pqfeed/schema.h"
#include "pqfeed/stats.h"
#include "pqfeed/storage_options.h"

namespace pqfeed {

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
};

/// What some consumers will ask of a reader. All but `streams` are per consumer.
struct Demand {
  size_t streams = 1;
  size_t batches = 1;
  size_t batch_rows = 1;
  size_t workers = 1;
};

/// Whether the samples that follow a batch's in their files will be wanted next.
enum class Access { kSequential, kRandom };

/// A share of the work on a batch, counted as its rows [begin, end). The rows themselves may be
/// filled by other slices too, and are whole only after Reader::Finish.
struct Slice {
  size_t begin = 0;
  size_t end = 0;
};

/// Samples [begin, end).
struct IdRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// Keeps storage busy ahead of someone who reads stretches of consecutive samples. Thread-safe.
/// It must not outlive its reader, and reads nothing more once dropped.
class ReadAhead {
 public:
  virtual ~ReadAhead() = default;

  /// The first `samples` of the stretches have been fetched, and what only they needed can go.
  /// Call it as often as that number grows, starting with 0. It never waits for data, and leaves
  /// failed reads for Fetch to report.
  virtual void Advance(uint64_t samples) = 0;

  /// Whether DecodeAhead has something to do just now. It takes no lock.
  virtual bool CanDecodeAhead() const { return false; }
  /// For a thread with nothing to fetch: does some of the work that later samples will need.
  /// It may wait for data, and also leaves failures for Fetch to report.
  virtual void DecodeAhead() {}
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
  void Read(std::span<const uint64_t> ids, Batch& batch, size_t threads = 1);

  /// Read in three steps, for callers with threads of their own. Plan does no I/O, and cuts the
  /// batch into slices that suit the reader and `workers`. Fetch each slice once, from any thread,
  /// starting them in order. Finish after the last has returned.
  virtual std::span<const Slice> Plan(std::span<const uint64_t> ids, Access access, size_t workers,
                                      Batch& batch) = 0;
  virtual void Fetch(Batch& batch, size_t slice) = 0;
  virtual void Finish(Batch& batch) = 0;

  /// Says which samples will be read with Access::kSequential. `next` gives one stretch after
  /// another, and then nothing; Advance calls it. Null if this reader does not read ahead.
  virtual std::unique_ptr<ReadAhead> StartReadAhead(
      const std::function<std::optional<IdRange>()>& /*next*/) {
    return nullptr;
  }

  /// DatasetInfo::sample_bytes, or more where the first rows show that the footers understate it.
  /// It may read those rows.
  virtual uint64_t MeasureSampleBytes() const { return dataset().sample_bytes; }

  /// A hash of a sample of the files' pages, which the first call reads; 0 stands for none. Unless
  /// it is `required`, failing storage gives 0, so that a checkpoint can still be saved.
  virtual uint64_t HashOfPages(bool /*required*/) { return 0; }

  /// The memory, beyond MemoryNeeded, with which Access::kRandom decodes each page only once.
  virtual uint64_t MemoryToKeepDecoded() const { return dataset().rows * dataset().sample_bytes; }

  /// The smallest `memory_bytes` that serves this demand beside those already admitted.
  virtual uint64_t MemoryNeeded(const Demand& demand) const = 0;
  /// Sets the demand's batches aside in the budget, and sizes the caches for its workers, until
  /// the result is dropped. Throws kMemory, with the amount needed, if it does not fit.
  [[nodiscard]] virtual std::shared_ptr<void> Admit(const Demand& demand) = 0;

  /// Forgets cached data, so that it is read from storage again. Handles, footers and page maps
  /// stay.
  virtual void DropCachedData() = 0;
};

}  // namespace pqfeed
