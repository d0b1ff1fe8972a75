#include "write/generate.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/checked.h"
#include "base/parallel.h"
#include "base/units.h"
#include "catalog/file_names.h"
#include "io/path.h"
#include "write/destination.h"
#include "write/generated_file.h"
#include "write/output.h"

namespace pqfeed {
namespace {

/// A row must fit one page, whose size is a 32-bit number.
constexpr uint64_t kMostRowValues = uint64_t{1} << 27;
constexpr uint64_t kMostFiles = 10'000'000;
/// Column chunks in one file: each takes about a kilobyte until the footer is written.
constexpr uint64_t kMostChunks = 1'000'000;
constexpr uint64_t kMostRows = uint64_t{1} << 32;

void RequireInRange(uint64_t value, uint64_t least, uint64_t most, std::string_view what) {
  if (value < least || value > most) {
    Fail(ErrorKind::kUsage, "cannot generate ", value, " ", what, ": the range is ", least, " to ",
         most);
  }
}

void Validate(const GenerateSpec& spec) {
  ArrowCodecNamed(spec.compression);
  RequireInRange(spec.train.files, 0, kMostFiles, "training files");
  RequireInRange(spec.valid.files, 0, kMostFiles, "validation files");
  RequireInRange(spec.rows_per_file, 1, kMostRows, "rows in a file");
  RequireInRange(spec.rows_per_group, 1, UINT64_MAX, "rows in a row group");
  RequireInRange(spec.columns.size(), 1, kMostChunks, "columns");
  RequireInRange(CeilDiv(spec.rows_per_file, spec.rows_per_group) * spec.columns.size(), 1,
                 kMostChunks, "column chunks (row groups times columns) in a file");
  std::set<std::string> names;
  for (const GeneratedColumn& column : spec.columns) {
    RequireInRange(column.size, 1, kMostRowValues, Cat("values in a row of '", column.name, "'"));
    if (!names.insert(column.name).second) {
      Fail(ErrorKind::kUsage, "two columns are named '", column.name, "'");
    }
  }
  if (spec.file_prefix.find('/') != std::string::npos || IsBookkeeping(spec.file_prefix + "_")) {
    Fail(ErrorKind::kUsage, "the file prefix '", spec.file_prefix,
         "' must not be empty, start with '.' or '_', or hold a '/': readers would pass the files "
         "over");
  }
}

std::string Padded(uint64_t number, uint64_t count) {
  const std::string digits = Cat(number);
  return std::string(Cat(count).size() - digits.size(), '0') + digits;
}

std::string SplitFolder(const std::string& folder, bool valid) {
  return JoinPath(folder, valid ? "valid" : "train");
}

std::vector<GeneratedFile> NameFiles(const std::string& folder, const GenerateSpec& spec) {
  std::vector<GeneratedFile> files;
  for (const bool valid : {false, true}) {
    const GeneratedSplit& split = valid ? spec.valid : spec.train;
    for (uint64_t i = 0; i < split.files; ++i) {
      const std::string subfolder =
          split.subfolders > 1 ? Padded(i % split.subfolders, split.subfolders) + "/" : "";
      const std::string name = Cat(subfolder, spec.file_prefix, "_", Padded(i, split.files), "_of_",
                                   split.files, ".parquet");
      files.push_back({JoinPath(SplitFolder(folder, valid), name), valid, i});
    }
  }
  return files;
}

/// The wanted files that are there already, by path. Others would be read as part of the dataset.
std::map<std::string, FileInfo> FindExisting(Store& store, const std::string& folder,
                                             const std::vector<GeneratedFile>& wanted) {
  std::set<std::string_view> wanted_paths;
  for (const GeneratedFile& file : wanted) {
    wanted_paths.insert(file.path);
  }
  std::map<std::string, FileInfo> existing;
  for (const bool valid : {false, true}) {
    const std::string split = SplitFolder(folder, valid);
    if (!store.Stat(split)) {
      continue;
    }
    for (const FileInfo& file : store.List(split, IsBookkeeping)) {
      if (wanted_paths.contains(file.path)) {
        existing.emplace(file.path, file);
      } else if (HasParquetSuffix(file)) {
        Fail(ErrorKind::kUsage, split, " holds other data, such as ", BaseName(file.path),
             ". It will not be overwritten or mixed with: choose another folder, or remove it");
      }
    }
  }
  return existing;
}

void MakeFolders(Store& store, const std::string& folder, const std::vector<GeneratedFile>& files) {
  std::set<std::string> folders = {SplitFolder(folder, false) + "/",
                                   SplitFolder(folder, true) + "/"};
  for (const GeneratedFile& file : files) {
    folders.emplace(FolderOf(file.path));
  }
  for (const std::string& path : folders) {
    store.MakeFolder(path);
  }
}

}  // namespace

GeneratePlan PlanDataset(const GenerateSpec& spec) {
  Validate(spec);
  const uint64_t group_rows = std::min(spec.rows_per_group, spec.rows_per_file);
  const uint64_t groups = CeilDiv(spec.rows_per_file, group_rows);
  const uint64_t last_rows = spec.rows_per_file - (groups - 1) * group_rows;
  GeneratePlan plan{.files = spec.train.files + spec.valid.files, .file_bytes = 4 * kKiB};
  for (const GeneratedColumn& column : spec.columns) {
    plan.sample_bytes += column.size * ByteWidth(column.dtype);
    plan.file_bytes = CheckedAdd(plan.file_bytes, (groups - 1) * ChunkBytes(column, group_rows) +
                                                      ChunkBytes(column, last_rows));
    plan.writer_memory_bytes =
        std::max(plan.writer_memory_bytes, ColumnWriterBytes(column, group_rows));
  }
  plan.writer_memory_bytes += groups * spec.columns.size() * 2 * kKiB;
  plan.total_bytes = CheckedMul(plan.files, plan.file_bytes);
  return plan;
}

GenerateResult GenerateDataset(const std::string& folder, const GenerateSpec& spec,
                               const GenerateOptions& options) {
  const GeneratePlan plan = PlanDataset(spec);
  const std::shared_ptr<Store> store = OpenStoreToWrite(folder, {.s3 = options.storage.s3});
  const std::vector<GeneratedFile> files = NameFiles(folder, spec);
  const std::map<std::string, FileInfo> existing = FindExisting(*store, folder, files);
  // Going on with a dataset changes nothing for what lies around it.
  if (existing.empty()) {
    RefuseOtherDataIn(*store, folder, /*makes_train=*/true, [](const FileInfo&) { return false; });
    RefusePlaceInDataset(*store, folder);
  }

  std::vector<GeneratedFile> kept;
  std::vector<GeneratedFile> missing;
  for (size_t i = options.rank; i < files.size(); i += options.world_size) {
    (existing.contains(files[i].path) ? kept : missing).push_back(files[i]);
  }
  constexpr size_t kFootersAtOnce = 8;
  ParallelFor(kept.size(), kFootersAtOnce,
              [&](size_t i) { RequireSameFile(*store, spec, kept[i], existing.at(kept[i].path)); });
  RequireFreeSpace(*store, folder, (files.size() - existing.size()) * plan.file_bytes);
  GenerateResult result{.files_written = missing.size(), .files_kept = kept.size()};
  result.threads =
      WritersThatFit(options.threads, missing.size(), options.memory_bytes,
                     plan.writer_memory_bytes + (store->traits().remote ? kUploadBytes : 0));
  if (options.before_writing) {
    options.before_writing();
  }

  MakeFolders(*store, folder, missing);
  std::mutex mutex;
  uint64_t done = 0;
  const uint64_t total = missing.size() * spec.rows_per_file * plan.sample_bytes;
  ParallelFor(missing.size(), result.threads, [&](size_t i) {
    const uint64_t size = WriteGeneratedFile(*store, spec, missing[i], [&](uint64_t bytes) {
      if (options.on_progress) {
        const std::lock_guard lock(mutex);
        options.on_progress(done += bytes, total);
      }
    });
    const std::lock_guard lock(mutex);
    result.bytes_written += size;
  });
  return result;
}

}  // namespace pqfeed
