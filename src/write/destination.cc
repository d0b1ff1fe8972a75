#include "write/destination.h"

#include <algorithm>
#include <filesystem>
#include <regex>

#include "base/fail.h"
#include "base/parallel.h"
#include "catalog/file_names.h"
#include "catalog/partitions.h"
#include "io/address.h"
#include "io/path.h"
#include "write/output.h"

namespace pqfeed {
namespace {

std::string_view WithoutLastSlash(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

bool IsPartition(std::string_view name) { return !PartitionKeys(JoinPath(name, "")).empty(); }

bool IsSplitFolder(std::string_view name) { return name == "train" || name == "valid"; }

/// As writers name a dataset's files: part-0, 0, data_0, train-00000-of-00002.
bool IsNumbered(std::string_view name) {
  static const std::regex kNumber("(^|[-_.])[0-9]+[-_.]");
  return std::regex_search(name.begin(), name.end(), kNumber);
}

/// A Parquet file, or a folder of the kinds that datasets are divided into.
bool IsPart(const FileInfo& entry) {
  const std::string_view name = BaseName(entry.path);
  const bool in_split = IsSplitFolder(BaseName(WithoutLastSlash(FolderOf(entry.path))));
  return entry.is_folder
             ? IsPartition(name) || (in_split && name.find_first_not_of("0123456789") == name.npos)
             : HasParquetSuffix(entry);
}

/// A folder that we may not list is no reason to refuse one that we may write to.
std::vector<FileInfo> VisibleChildren(Store& store, const std::string& folder) {
  std::vector<FileInfo> children;
  try {
    children = store.Children(folder);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) {
      throw;
    }
  }
  std::erase_if(children,
                [](const FileInfo& child) { return IsBookkeeping(BaseName(child.path)); });
  std::ranges::sort(children, {}, &FileInfo::path);
  return children;
}

/// A file of one of the first few parts.
std::optional<FileInfo> FirstFile(Store& store, std::vector<FileInfo> entries) {
  constexpr int kMostListings = 16;
  std::ranges::reverse(entries);
  for (int listings = 0; !entries.empty() && listings < kMostListings;) {
    FileInfo entry = std::move(entries.back());
    entries.pop_back();
    if (!IsPart(entry)) {
      continue;
    }
    if (!entry.is_folder) {
      return entry;
    }
    const std::vector<FileInfo> children = VisibleChildren(store, entry.path);
    entries.insert(entries.end(), children.rbegin(), children.rend());
    ++listings;
  }
  return std::nullopt;
}

/// Any folder with a Parquet file below it can be read, a home folder too. This asks for more:
/// parts are at least half of what it holds, and they or the folder are named as in a dataset.
bool LooksLikeDataset(std::string_view folder, const std::vector<FileInfo>& entries,
                      bool gets_train) {
  const std::string_view name = BaseName(WithoutLastSlash(folder));
  bool named = gets_train || IsSplitFolder(name) || IsPartition(name);
  size_t parts = 0;
  for (const FileInfo& entry : entries) {
    if (IsPart(entry)) {
      ++parts;
      named = named || entry.is_folder || IsNumbered(BaseName(entry.path));
    }
  }
  return named && 2 * parts >= entries.size();
}

}  // namespace

bool IsSkipped(std::string_view relative) {
  return std::ranges::any_of(std::filesystem::path(relative),
                             [](const auto& name) { return IsBookkeeping(name.native()); });
}

void RefuseOtherDataIn(Store& store, const std::string& folder, bool makes_train,
                       const std::function<bool(const FileInfo&)>& belongs) {
  if (const std::optional<FileInfo> there = store.Stat(folder); !there || !there->is_folder) {
    return;
  }
  std::vector<FileInfo> files = store.List(folder, IsBookkeeping);
  std::ranges::sort(files, {}, &FileInfo::path);
  KeepParquet(store, files);
  constexpr size_t kFootersAtOnce = 8;
  ParallelFor(files.size(), kFootersAtOnce, [&](size_t i) {
    const FileInfo& file = files[i];
    if (!belongs(file)) {
      const bool hidden = makes_train && !file.path.starts_with(JoinPath(folder, "train/"));
      Fail(ErrorKind::kUsage, folder, " holds other data, such as ", file.path,
           hidden ? ", which readers would no longer see once it has a train/"
                  : ", which the new files would be mixed with",
           ". Choose a new or empty folder, or move that data away");
    }
  });
}

void RefuseNewTrainFolder(const std::string& folder) {
  std::filesystem::path first_new(WithoutLastSlash(RealFolder(folder)));
  std::error_code error;
  while (first_new.has_relative_path() && !exists(first_new.parent_path(), error)) {
    first_new = first_new.parent_path();
  }
  if (first_new.filename() == "train" && !exists(first_new, error)) {
    RefuseOtherDataIn(*OpenStore(folder, {}), first_new.parent_path(), true,
                      [](const FileInfo&) { return false; });
  }
}

void RefusePlaceInDataset(Store& store, const std::string& path) {
  const std::string real = RealFolder(path);
  // Ends at the root of the file system, or of the bucket.
  for (std::string_view below = WithoutLastSlash(real);
       !below.empty() && !FolderOf(below).ends_with("//") && !IsBookkeeping(BaseName(below));
       below = WithoutLastSlash(FolderOf(below))) {
    const std::string folder(FolderOf(below));
    const bool is_train = BaseName(below) == "train";
    std::vector<FileInfo> entries = VisibleChildren(store, folder);
    const bool has_train = std::ranges::any_of(entries, [](const FileInfo& entry) {
      return entry.is_folder && BaseName(entry.path) == "train";
    });
    std::erase_if(entries, [&](const FileInfo& entry) { return entry.path == below; });
    // Where there is a train/, readers see nothing beside it.
    if (has_train || !LooksLikeDataset(folder, entries, is_train)) {
      continue;
    }
    const std::optional<FileInfo> example = FirstFile(store, std::move(entries));
    const bool adds_part =
        IsPart({std::string(below), true}) || IsPart({std::string(below), false});
    if (example && !(adds_part && !ReadMarker(store, *example).empty())) {
      Fail(ErrorKind::kUsage, path, " is inside the dataset ", folder, ", whose readers would ",
           is_train ? "see the new files in place of" : "take the new files with",
           " its own, such as ", example->path, ". Choose a place outside it");
    }
  }
  if (!IsRemoteAddress(path)) {
    RefuseNewTrainFolder(path);
  }
}

}  // namespace pqfeed
