#include "catalog/listing.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <set>
#include <span>

#include "base/fail.h"
#include "catalog/listing_warnings.h"
#include "catalog/splits.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::string_view kWildcards = "*?[";

/// IsBookkeeping, which also notes the logs of tables.
auto SkipBookkeeping(Listing& listing) {
  return [&listing](std::string_view name) {
    listing.NoteName(name);
    return IsBookkeeping(name);
  };
}

std::vector<std::string> SplitPattern(const std::string& pattern) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < pattern.size();) {
    const size_t end = std::min(pattern.find('/', at), pattern.size());
    if (end > at) {
      parts.push_back(pattern.substr(at, end - at));
    }
    at = end + 1;
  }
  return parts;
}

/// A wildcard passes over bookkeeping, unless the pattern spells out its first letter.
bool MatchesName(std::string_view name, const std::string& part) {
  return (!IsBookkeeping(name) || name[0] == part[0]) &&
         fnmatch(part.c_str(), std::string(name).c_str(), 0) == 0;
}

/// Whether the parts match `path` or one of the folders that it starts with.
bool Matches(std::string_view path, std::span<const std::string> parts) {
  if (parts.empty() || path.empty()) {
    return parts.empty();
  }
  const size_t slash = path.find('/');
  const std::string_view rest = slash == path.npos ? "" : path.substr(slash + 1);
  if (parts[0] == "**") {
    return Matches(path, parts.subspan(1)) || Matches(rest, parts);
  }
  return MatchesName(path.substr(0, slash), parts[0]) && Matches(rest, parts.subspan(1));
}

/// Expands a pattern one folder level at a time, so that only folders which match are listed.
class Glob {
 public:
  /// Adds the files that match, and those below folders that match.
  Glob(Store& store, const std::string& pattern, Listing& listing)
      : store_(store), listing_(listing) {
    const std::string& root = listing.root;
    if (const auto info = root.empty() ? FileInfo{.is_folder = true} : store.Stat(root)) {
      Match(*info, SplitPattern(pattern.substr(root.size())));
    }
  }

 private:
  void Match(const FileInfo& at, std::span<const std::string> parts) {
    if (!at.is_folder) {
      if (parts.empty()) {
        listing_.files.push_back(at);
      }
    } else if (parts.empty() || parts[0] == "**") {
      const std::string prefix = JoinPath(at.path, "");
      for (FileInfo& file :
           store_.List(at.path.empty() ? "." : at.path, SkipBookkeeping(listing_))) {
        if (at.path.empty()) {
          file.path.erase(0, 2);
        }
        if (Matches(std::string_view(file.path).substr(prefix.size()), parts)) {
          listing_.files.push_back(std::move(file));
        }
      }
    } else {
      for (const FileInfo& child : store_.Children(at.path)) {
        listing_.NoteName(BaseName(child.path));
        if (MatchesName(BaseName(child.path), parts[0])) {
          Match(child, parts.subspan(1));
        }
      }
    }
  }

  Store& store_;
  Listing& listing_;
};

void PassOverOtherSuffixes(Listing& listing) {
  const auto others = std::ranges::stable_partition(listing.files, HasParquetSuffix);
  std::ranges::move(others, std::back_inserter(listing.passed_over));
  listing.files.erase(others.begin(), others.end());
}

Listing ListMatching(Store& store, const std::string& pattern) {
  Listing listing{
      .path = pattern,
      .root = std::string(FolderOf(pattern.substr(0, pattern.find_first_of(kWildcards)))),
      .picks_shards = BaseName(pattern).find_first_of("?[0123456789") != std::string_view::npos};
  const Glob glob(store, pattern, listing);
  if (listing.files.empty()) {
    Fail(ErrorKind::kNotFound, pattern, ": no file matches");
  }
  std::ranges::sort(listing.files, {}, &FileInfo::path);
  // A pattern is also how to name files that have no suffix, as Hive and Athena write them.
  if (std::ranges::any_of(listing.files, HasParquetSuffix)) {
    PassOverOtherSuffixes(listing);
  }
  return listing;
}

Listing ListFolder(Store& store, const std::string& path, const std::string& split) {
  Listing listing{.path = path, .root = JoinPath(path, "")};
  std::string folder = path;
  if (const auto inner = store.Stat(JoinPath(path, split.empty() ? "train" : split));
      inner && inner->is_folder) {
    folder = inner->path;
    listing.only_train = split.empty();
  }
  listing.files = store.List(folder, SkipBookkeeping(listing));
  if (listing.files.empty()) {
    Fail(ErrorKind::kNotFound, folder, ": the folder holds no Parquet files");
  }
  std::ranges::sort(listing.files, {}, &FileInfo::path);
  PassOverOtherSuffixes(listing);
  if (listing.files.empty()) {
    Fail(ErrorKind::kNotFound, folder,
         ": the folder holds no Parquet files (.parquet, .parq, .pq); if files such as ",
         listing.passed_over[0].path, " are Parquet, name them with a pattern: '",
         JoinPath(folder, "*"), "'");
  }
  return listing;
}

Listing ListPath(Store& store, const std::string& path, const std::string& split) {
  const std::optional<FileInfo> info = store.Stat(path);
  if (info && !info->is_folder) {
    return {
        .path = path, .root = std::string(FolderOf(path)), .files = {*info}, .picks_shards = true};
  }
  if (!info && path.find_first_of(kWildcards) == std::string::npos) {
    Fail(ErrorKind::kNotFound, path, ": no such file or folder");
  }
  return info ? ListFolder(store, path, split) : ListMatching(store, path);
}

/// Passing over a broken link would drop its samples without a word.
void CheckLinks(Store& store, const std::vector<FileInfo>& files) {
  for (const FileInfo& file : files) {
    if (file.size == 0 && !store.Stat(file.path)) {
      Fail(ErrorKind::kNotFound, file.path, " is a link to a file that does not exist");
    }
  }
}

/// Objects are pinned by their version. Files are looked up, since another host numbers its
/// devices differently.
std::vector<FileInfo> FindAgain(Store& store, const std::vector<DataFile>& listing) {
  std::vector<FileInfo> files;
  files.reserve(listing.size());
  for (const DataFile& file : listing) {
    const std::optional<FileInfo> found =
        file.etag.empty() ? store.Stat(file.path)
                          : FileInfo{.path = file.path, .size = file.bytes, .etag = file.etag};
    if (!found || found->size != file.bytes) {
      Fail(ErrorKind::kChanged, file.path, found ? " changed" : " was removed",
           " after it was listed");
    }
    files.push_back(*found);
  }
  return files;
}

}  // namespace

bool IsBookkeeping(std::string_view name) {
  return name.starts_with('.') || (name.starts_with('_') && name.find('=') == name.npos) ||
         name == "lost+found";
}

bool HasParquetSuffix(const FileInfo& file) {
  std::string name(BaseName(file.path));
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return name.ends_with(".parquet") || name.ends_with(".pq") || name.ends_with(".parq");
}

bool GlobTakes(const std::string& pattern, std::string_view path) {
  return Matches(path, SplitPattern(pattern));
}

std::vector<FileInfo> ListDataFiles(Store& store, const std::string& path) {
  Listing listing = ListPath(store, path, "");
  CheckLinks(store, listing.files);
  return std::move(listing.files);
}

std::vector<FileInfo> ListEverySplit(Store& store, const std::string& folder,
                                     std::vector<std::string>& warnings) {
  Listing listing{.path = folder, .root = JoinPath(folder, "")};
  listing.files = store.List(folder, SkipBookkeeping(listing));
  std::ranges::sort(listing.files, {}, &FileInfo::path);
  PassOverOtherSuffixes(listing);
  CheckLinks(store, listing.files);
  WarnAboutListing(store, listing, Interface::kCommandLine, warnings);
  return std::move(listing.files);
}

std::vector<FileInfo> ListDataset(Store& store, const std::vector<std::string>& paths,
                                  const DatasetOptions& options,
                                  std::vector<std::string>& warnings) {
  if (paths.empty()) {
    Fail(ErrorKind::kUsage, "no files were named");
  }
  if (!options.listing.empty()) {
    return FindAgain(store, options.listing);
  }
  const std::string& split = options.split;
  if (split.find('/') != std::string::npos || split == "." || split == "..") {
    Fail(ErrorKind::kUsage, SpellOption(options.interface, "split"),
         " takes a name, not a path: ", split);
  }
  std::vector<FileInfo> files;
  std::set<std::string> splits;
  for (const std::string& path : paths) {
    Listing listing = ListPath(store, path, split);
    if (!split.empty()) {
      splits.merge(FindSplits(listing.root, listing.files));
      KeepSplit(listing.root, split, listing.files);
      KeepSplit(listing.root, split, listing.passed_over);
    }
    CheckLinks(store, listing.files);
    if (split.empty()) {
      WarnAboutSplits(listing, options.interface, warnings);
    }
    WarnAboutListing(store, listing, options.interface, warnings);
    std::ranges::move(listing.files, std::back_inserter(files));
  }
  if (files.empty()) {
    const std::vector<std::string> names(splits.begin(), splits.end());
    Fail(ErrorKind::kNotFound, paths[0], " has no split '", split, "'; ",
         names.empty() ? Cat("no folder or file there is named like one, so leave out ",
                             SpellOption(options.interface, "split"))
                       : "it has " + ListNames(names, 10));
  }
  files.resize(options.max_files == 0 ? files.size() : std::min(options.max_files, files.size()));
  return files;
}

}  // namespace pqfeed
