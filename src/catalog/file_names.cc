#include "catalog/file_names.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/units.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::array<std::string_view, 8> kCodecs = {"gz",   "gzip", "snappy", "zst",
                                                     "zstd", "lz4",  "br",     "brotli"};

/// Takes the last suffix off the name.
std::string_view TakeSuffix(std::string_view& name) {
  const size_t dot = name.rfind('.');
  const std::string_view suffix = dot == name.npos ? "" : name.substr(dot + 1);
  name = name.substr(0, dot);
  return suffix;
}

/// Athena, Hive and Spark write Parquet with no suffix, with a codec's, or with one like .c000.
/// Anything else after .parquet marks a backup or an unfinished download.
bool MayBeParquet(const FileInfo& file) {
  const std::string lower = LowerCase(BaseName(file.path));
  std::string_view name = lower;
  const std::string_view suffix = TakeSuffix(name);
  const bool is_number = suffix.find_first_not_of("0123456789") == suffix.npos;
  const bool is_copy =
      suffix.starts_with("bak") || suffix.starts_with("old") || suffix.starts_with("tmp");
  return file.size >= 4 && !is_copy && !HasParquetSuffix({std::string(name)}) &&
         (is_number || suffix == "pqt" || suffix == "bin" || suffix == "dat" ||
          std::ranges::count(kCodecs, suffix) > 0 ||
          (suffix.size() > 3 && suffix.find_first_of("0123456789") != suffix.npos));
}

/// By its start, so that a file which was cut short is refused and not passed over.
bool BeginsAsParquet(Store& store, const FileInfo& file) {
  std::string magic(4, '\0');
  store.Open(file)->ReadAt(0, std::as_writable_bytes(std::span(magic)));
  return magic == "PAR1" || magic == "PARE";
}

}  // namespace

bool IsBookkeeping(std::string_view name) {
  return name.starts_with('.') || (name.starts_with('_') && name.find('=') == name.npos) ||
         name == "lost+found";
}

bool HasParquetSuffix(const FileInfo& file) {
  if (file.path.ends_with(".parquet")) {
    return true;
  }
  const std::string lower = LowerCase(BaseName(file.path));
  std::string_view name = lower;
  std::string_view suffix = TakeSuffix(name);
  if (std::ranges::count(kCodecs, suffix) > 0) {
    suffix = TakeSuffix(name);
  }
  return suffix == "parquet" || suffix == "pq" || suffix == "parq";
}

void KeepParquet(Store& store, std::vector<FileInfo>& files) {
  std::vector<FileInfo*> doubtful;
  for (FileInfo& file : files) {
    if (HasParquetSuffix(file)) {
      continue;
    }
    if (MayBeParquet(file)) {
      doubtful.push_back(&file);
    } else {
      file.path.clear();
    }
  }
  ParallelFor(doubtful.size(), RequestsAtOnce(store), [&](size_t i) {
    if (!BeginsAsParquet(store, *doubtful[i])) {
      doubtful[i]->path.clear();
    }
  });
  std::erase_if(files, [](const FileInfo& file) { return file.path.empty(); });
}

std::string ReadWholeFile(Store& store, const FileInfo& file) {
  constexpr uint64_t kLargest = 256 * kMiB;
  if (file.size > kLargest) {
    Fail(ErrorKind::kUnsupported, file.path, " is larger than the limit of ",
         FormatBudget(kLargest));
  }
  std::string text(file.size, '\0');
  if (!text.empty()) {
    store.Open(file)->ReadAt(0, std::as_writable_bytes(std::span(text)));
  }
  return text;
}

}  // namespace pqfeed
