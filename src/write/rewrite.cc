#include "write/rewrite.h"

#include <parquet/metadata.h>
#include <parquet/properties.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/checked.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "base/units.h"
#include "catalog/catalog.h"
#include "catalog/error_place.h"
#include "catalog/file_names.h"
#include "io/address.h"
#include "io/path.h"
#include "write/copy_size.h"
#include "write/destination.h"
#include "write/output.h"
#include "write/rewritten_file.h"
#include "write/rewritten_schema.h"

namespace pqfeed {
namespace {

/// What one file takes whatever its pages: read buffers and slabs.
constexpr uint64_t kLeastWriterBytes = 48 * kMiB;

struct FileTask {
  SourceFile source;
  std::string path;
  bool finished = false;
  uint64_t rows = 0;
  uint64_t chunk_bytes = 0;
  /// The least that the copy will occupy, and the most memory that a chunk's pages could take.
  uint64_t output_bytes = 0;
  uint64_t memory_bytes = 0;
  /// What the source's footer and the copy's take until the file is done.
  uint64_t footer_bytes = 0;
};

void RefuseCopiesInSource(const std::string& source, const SourceFiles& sources,
                          const std::string& destination) {
  const std::string root = RealFolder(sources.root.empty() ? "." : sources.root);
  const std::string folder = RealFolder(destination);
  if (sources.kind == SourceFiles::Kind::kFolder && folder.starts_with(root) &&
      !IsSkipped(folder.substr(root.size()))) {
    Fail(ErrorKind::kUsage, destination, " is inside ", source,
         ", whose readers would then see every row twice");
  }
  for (const SourceFile& file : sources.files) {
    if (const std::string copy = folder + file.name;
        sources.kind == SourceFiles::Kind::kGlob && copy.starts_with(root) &&
        GlobTakes(source.substr(sources.root.size()), copy.substr(root.size()))) {
      Fail(ErrorKind::kUsage, destination, " is inside what ", source,
           " matches, whose readers would then see every row twice");
    }
  }
}

std::vector<FileTask> ListTasks(const RewriteJob& job, const SourceFiles& sources,
                                const std::string& destination) {
  if (sources.kind == SourceFiles::Kind::kFile && HasParquetSuffix({destination})) {
    if (const auto there = job.to->Stat(destination); !(there && there->is_folder)) {
      return {{sources.files.front(), destination}};
    }
  }
  std::vector<FileTask> tasks;
  tasks.reserve(sources.files.size());
  for (const SourceFile& file : sources.files) {
    tasks.push_back({file, JoinPath(destination, file.name)});
  }
  return tasks;
}

void RefuseOtherData(const RewriteJob& job, const SourceFiles& sources,
                     const std::string& destination, const std::vector<FileTask>& tasks) {
  std::set<std::string_view> own;
  bool makes_train = false;
  for (const FileTask& task : tasks) {
    own.insert(task.path);
    makes_train = makes_train || task.source.name.starts_with("train/");
  }
  const size_t prefix = JoinPath(destination, "").size();
  RefuseOtherDataIn(*job.to, destination, makes_train, [&](const FileInfo& file) {
    if (own.contains(file.path)) {
      return true;
    }
    // A source may be copied bit by bit, as one split after another.
    const std::optional<FileInfo> source = job.from->Stat(sources.root + file.path.substr(prefix));
    return job.options.sample_bytes == 0 && source &&
           ReadMarker(*job.to, file) == RewriteMarker(job, {*source});
  });
  if (std::ranges::none_of(tasks, &FileTask::finished)) {
    RefusePlaceInDataset(*job.to, destination);
  }
}

/// Without its card, the copy's configs and splits would be read as one. One that is in the way
/// must be the same.
void CopyCard(const RewriteJob& job, const FileInfo& card, const std::string& destination) {
  const std::string text = ReadWholeFile(*job.from, card);
  const std::string path = JoinPath(destination, BaseName(card.path));
  if (const auto there = job.to->Stat(path)) {
    if (there->is_folder || ReadWholeFile(*job.to, *there) != text) {
      Fail(ErrorKind::kUsage, path,
           " is in the way of the source's dataset card; choose another folder");
    }
    return;
  }
  if (!job.to->traits().remote) {
    job.to->MakeFolder(destination);
  }
  const std::unique_ptr<NewFile> copy = job.to->Create(path);
  copy->Append(std::as_bytes(std::span(text)));
  copy->Commit();
}

/// Decided over all files, so that they keep one schema.
void FindTensors(RewriteJob& job, const std::vector<FileTask>& tasks, RewriteResult& result) {
  const auto names =
      BinaryColumns(SourceFooter(*job.from->Open(tasks.front().source.info)), job.options.columns);
  if (names.empty()) {
    return;
  }
  std::vector<std::string> paths(tasks.size());
  std::ranges::transform(tasks, paths.begin(),
                         [](const FileTask& task) { return task.source.info.path; });
  const Catalog catalog(
      job.from, paths, {.columns = names, .decode_npy = true, .interface = Interface::kCommandLine},
      std::make_shared<MemoryBudget>(MemoryCeiling(job.options)));
  for (const Column& column : catalog.info().columns) {
    if (column.is_bytes()) {
      continue;
    }
    // Arrow cannot read a fixed-size list that has null rows.
    if (column.nullable || column.row_values() == 0) {
      result.left_as_blobs.push_back(column.name);
    } else {
      job.tensors.push_back(column);
      result.tensors.push_back(column.name);
    }
  }
}

/// What Arrow's writer keeps for the footer and the page index of a chunk's rows, which become
/// `parts` chunks of the copy.
uint64_t DescriptionBytes(const ChunkMetadata& chunk, const parquet::ColumnDescriptor& column,
                          uint64_t rows, uint64_t parts, uint64_t page_bytes) {
  // Measured with Arrow 25, and rounded up.
  constexpr uint64_t kPerChunk = 3 * kKiB;
  constexpr uint64_t kPerPage = 320;
  constexpr uint64_t kLongestStatistic = 4 * kKiB;
  const uint64_t plain_bytes = PlainBytes(chunk, column);
  const uint64_t pages = std::min(
      rows, parts + std::max(plain_bytes / page_bytes, rows / parquet::kDefaultMaxRowsPerPage));
  const uint64_t statistic =
      plain_bytes /
      std::max<int64_t>(std::max<int64_t>(chunk.entries, 0) - std::max<int64_t>(chunk.nulls, 0), 1);
  const bool has_statistics =
      column.max_repetition_level() == 0 && statistic < 2 * kLongestStatistic;
  return parts * kPerChunk + pages * kPerPage +
         (has_statistics ? (pages + 3 * parts) * 4 * statistic : 0);
}

void Measure(const RewriteJob& job, const SourceFooter& footer, FileTask& task) {
  const RewrittenSchema schema = RewriteSchema(footer, job.options.columns, job.tensors, "");
  const uint64_t group_rows = job.options.row_group_rows;
  task.footer_bytes = footer.bytes().size() + schema.leaves.size() * 4 * kKiB;
  footer.EachRowGroup(schema.source_leaves, [&](uint32_t, int64_t rows, auto chunks) {
    if (task.rows >= task.source.first_rows.value_or(UINT64_MAX)) {
      return;
    }
    // The copy's row groups that begin in this one.
    const uint64_t parts =
        group_rows == 0 ? 1
                        : CeilDiv(task.rows + rows, group_rows) - CeilDiv(task.rows, group_rows);
    task.rows += rows;
    uint64_t largest = 0;
    uint64_t kept_open = 0;
    for (size_t leaf = 0; leaf < chunks.size(); ++leaf) {
      const auto stored = static_cast<uint64_t>(chunks[leaf].stored_bytes);
      const auto expanded = static_cast<uint64_t>(chunks[leaf].uncompressed_bytes);
      task.chunk_bytes += stored;
      task.output_bytes += job.options.compression == "none" ? expanded : 0;
      largest = std::max(largest, stored + 2 * expanded);
      kept_open += group_rows == 0 ? 0 : std::min(stored + 2 * expanded, 4 * kMiB);
      task.footer_bytes +=
          sizeof(ChunkMetadata) +
          DescriptionBytes(chunks[leaf],
                           *footer.head().schema()->Column(schema.source_leaves[leaf]), rows, parts,
                           job.options.page_bytes);
    }
    task.memory_bytes = std::max(task.memory_bytes, largest + kScannerShare * kept_open);
  });
}

/// Finds whatever can be found wrong before anything is written.
void Survey(const RewriteJob& job, FileTask& task) {
  const std::string& source = task.source.info.path;
  if (const std::optional<FileInfo> there = job.to->Stat(task.path)) {
    task.finished =
        !there->is_folder && ReadMarker(*job.to, *there) == RewriteMarker(job, task.source);
    if (!task.finished) {
      Fail(ErrorKind::kUsage, task.path, " exists, and is not a rewrite of ", source,
           " with these settings. It will not be overwritten: choose another destination, or "
           "remove it");
    }
    return;
  }
  const SourceFooter footer(*job.from->Open(task.source.info));
  try {
    Measure(job, footer, task);
  } catch (const Error& error) {
    Fail(error.kind(), source, ": ", error.what());
  } catch (...) {
    RethrowAt(source);
  }
}

/// Page sizes are not in the footer. Several files go at once if they would fit with a page as
/// large as its chunk; else one has all the memory, and fails if a page really is too large.
size_t ShareMemory(RewriteJob& job, const std::vector<FileTask>& tasks) {
  const RewriteOptions& options = job.options;
  const uint64_t least = kLeastWriterBytes + (job.to->traits().remote ? kUploadBytes : 0) +
                         std::ranges::max(tasks, {}, &FileTask::footer_bytes).footer_bytes;
  const size_t most = WritersThatFit(options.threads, tasks.size(), options.memory_bytes, least);
  const uint64_t ceiling = MemoryCeiling(options);
  const uint64_t room = ceiling - std::min(ceiling, ResidentBytes());
  const uint64_t worst =
      std::min(room, std::ranges::max(tasks, {}, &FileTask::memory_bytes).memory_bytes);
  const size_t writers = std::clamp<size_t>(room / (least + worst), 1, most);
  job.memory_bytes = room / writers - std::min(room / writers, least - kLeastWriterBytes / 2);
  return writers;
}

}  // namespace

RewriteResult RewriteDataset(const std::string& source, const std::string& destination,
                             const RewriteOptions& options) {
  ArrowCodecNamed(options.compression);
  RewriteJob job{options, OpenStore(source, {.s3 = options.s3}),
                 OpenStoreToWrite(destination, {.s3 = options.s3})};
  RewriteResult result;
  const SourceFiles sources = ListSourceFiles(*job.from, source, options);
  job.options.columns = sources.columns;
  RefuseCopiesInSource(source, sources, destination);
  std::vector<FileTask> tasks = ListTasks(job, sources, destination);
  if (options.decode_npy) {
    FindTensors(job, tasks, result);
  }
  ParallelFor(tasks.size(), FootersAtOnce(options), [&](size_t i) { Survey(job, tasks[i]); });
  if (options.sample_bytes > 0 || !std::ranges::all_of(tasks, &FileTask::finished)) {
    RefuseOtherData(job, sources, destination, tasks);
  }
  result.files_kept = std::erase_if(tasks, [](const FileTask& task) { return task.finished; });
  result.files_written = tasks.size();
  if (tasks.empty()) {
    return result;
  }
  uint64_t work = 0;
  uint64_t output_bytes = 0;
  for (const FileTask& task : tasks) {
    work += 2 * task.chunk_bytes;
    output_bytes += task.output_bytes;
    result.rows += task.rows;
    result.source_bytes += task.source.first_rows ? task.chunk_bytes : task.source.info.size;
  }
  RequireFreeSpace(*job.to, destination, output_bytes);
  if (sources.card) {
    CopyCard(job, *sources.card, destination);
  }

  std::mutex mutex;
  uint64_t done = 0;
  ParallelFor(tasks.size(), ShareMemory(job, tasks), [&](size_t i) {
    if (const std::string folder(FolderOf(tasks[i].path));
        !folder.empty() && !job.to->traits().remote) {
      job.to->MakeFolder(folder);
    }
    const uint64_t size = RewriteFile(job, tasks[i].source, tasks[i].path, [&](uint64_t bytes) {
      if (const std::lock_guard lock(mutex); options.on_progress) {
        options.on_progress(done += bytes, work);
      }
    });
    const std::lock_guard lock(mutex);
    result.bytes_written += size;
  });
  // DLIO insists on this folder, even empty.
  if (options.sample_bytes == 0 && job.from->Stat(JoinPath(PublicAddress(source), "valid/"))) {
    job.to->MakeFolder(JoinPath(destination, "valid/"));
  }
  return result;
}

}  // namespace pqfeed
