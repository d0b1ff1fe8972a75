#include "catalog/walk.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "base/fail.h"
#include "catalog/file_names.h"
#include "catalog/splits.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::string_view kWildcards = "*?[";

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

/// Whether the parts match `path` or, with `or_folder`, one of the folders that it starts with.
bool Matches(std::string_view path, std::span<const std::string> parts, bool or_folder) {
  if (parts.empty() || path.empty()) {
    return parts.empty() && (or_folder || path.empty());
  }
  const size_t slash = path.find('/');
  const std::string_view rest = slash == path.npos ? "" : path.substr(slash + 1);
  if (parts[0] == "**") {
    return parts.size() == 1 || Matches(path, parts.subspan(1), or_folder) ||
           Matches(rest, parts, or_folder);
  }
  return MatchesName(path.substr(0, slash), parts[0]) && Matches(rest, parts.subspan(1), or_folder);
}

class Walker {
 public:
  explicit Walker(Store& store) : store_(store) {}

  /// Expands a pattern one folder level at a time, so that only folders which match are listed.
  void Add(const FileInfo& at, std::span<const std::string> parts = {}) {
    if (!at.is_folder) {
      if (parts.empty()) {
        walk_.files.push_back(at);
      }
    } else if (parts.empty() || parts[0] == "**") {
      const size_t prefix = JoinPath(at.path, "").size();
      const auto skip = [this](std::string_view name) { return NoteAndSkip(name); };
      for (FileInfo& file : store_.List(at.path.empty() ? "." : at.path, skip)) {
        if (at.path.empty()) {
          file.path.erase(0, 2);
        }
        if (parts.empty() || Matches(std::string_view(file.path).substr(prefix), parts, true)) {
          walk_.files.push_back(std::move(file));
        }
      }
    } else {
      for (const FileInfo& child : store_.Children(at.path)) {
        const std::string_view name = BaseName(child.path);
        NoteAndSkip(name);
        walk_.saw_log |= child.is_folder && name == "metadata";
        if (MatchesName(name, parts[0])) {
          Add(child, parts.subspan(1));
        }
      }
    }
  }

  void AddAllButOtherSplits(const FileInfo& folder, std::string_view split) {
    for (const FileInfo& child : store_.Children(folder.path)) {
      const std::string_view name = BaseName(child.path);
      if (!NoteAndSkip(name) && !(child.is_folder && IsOtherSplit(name, split)) &&
          !IsSecondName(child, folder, split)) {
        Add(child);
      }
    }
  }

  Walk Finish() {
    std::ranges::sort(walk_.files, {}, &FileInfo::path);
    return std::move(walk_);
  }

 private:
  /// A link to the split's folder, or to one above it.
  static bool IsSecondName(const FileInfo& child, const FileInfo& folder, std::string_view split) {
    return child.is_folder && BaseName(child.path) != split &&
           RealFolder(JoinPath(folder.path, split)).starts_with(RealFolder(child.path));
  }

  bool NoteAndSkip(std::string_view name) {
    const bool skip = IsBookkeeping(name);
    walk_.saw_log |=
        skip ? name == "_delta_log" || name == "_spark_metadata" || name.starts_with(".hoodie")
             : name.ends_with(".metadata.json");
    walk_.saw_commit_marks |= name.starts_with("_committed_") || name.starts_with("_started_");
    walk_.saw_card_file |= name == ".huggingface.yaml";
    return skip;
  }

  Store& store_;
  Walk walk_;
};

}  // namespace

Location Locate(Store& store, const std::string& path) {
  if (const std::optional<FileInfo> info = store.Stat(path)) {
    return info->is_folder ? Location{Location::Kind::kFolder, JoinPath(path, ""), "", *info}
                           : Location{Location::Kind::kFile, std::string(FolderOf(info->path)),
                                      std::string(BaseName(info->path)), *info};
  }
  if (const std::string shown = PublicAddress(path); IsWebAddress(path)) {
    Fail(ErrorKind::kNotFound, shown, ": no such file",
         shown.ends_with('/') || shown.find('*') != shown.npos
             ? "; a web server cannot be listed, so name each file"
             : "");
  }
  size_t wildcard = path.find_first_of(kWildcards);
  for (size_t slash = 0;
       (slash = path.find('/', wildcard)) != path.npos && store.Stat(path.substr(0, slash + 1));) {
    wildcard = path.find_first_of(kWildcards, slash);
  }
  if (wildcard == path.npos) {
    Fail(ErrorKind::kNotFound, path, ": no such file or folder");
  }
  const std::string root(FolderOf(std::string_view(path).substr(0, wildcard)));
  return {Location::Kind::kGlob, root, path.substr(root.size())};
}

bool GlobTakes(const std::string& pattern, std::string_view path) {
  return Matches(path, SplitPattern(pattern), true);
}

bool GlobNames(const std::string& pattern, std::string_view path) {
  return Matches(path, SplitPattern(pattern), false);
}

Walk WalkLocation(Store& store, const Location& location, const std::string& split) {
  Walker walker(store);
  const std::string& root = location.root;
  if (location.kind == Location::Kind::kGlob) {
    if (const auto info = root.empty() ? FileInfo{.is_folder = true} : store.Stat(root)) {
      walker.Add(*info, SplitPattern(location.rest));
    }
  } else if (location.info.is_folder && !split.empty()) {
    walker.AddAllButOtherSplits(location.info, split);
  } else {
    walker.Add(location.info);
  }
  return walker.Finish();
}

}  // namespace pqfeed
