#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/store.h"

/// From a path to the files that lie there, of any kind but bookkeeping.
namespace pqfeed {

/// What a path names.
struct Location {
  enum class Kind { kFile, kFolder, kGlob };

  Kind kind = Kind::kFile;
  /// The folder that it names or starts with, up to a last slash.
  std::string root;
  /// The rest: a file's name, or a glob.
  std::string rest;
  FileInfo info;
};

/// A name that exists stands for itself, whatever characters it has. Throws kNotFound.
Location Locate(Store& store, const std::string& path);

/// Whether a glob would take a file, or a folder above it. Both are relative to the same folder.
bool GlobTakes(const std::string& pattern, std::string_view path);
/// The same for the file alone, as in a dataset card.
bool GlobNames(const std::string& pattern, std::string_view path);

struct Walk {
  /// In path order.
  std::vector<FileInfo> files;
  /// Some name on the way suggests a table's log, or is one of Databricks' marks of a commit.
  bool saw_log = false;
  bool saw_commit_marks = false;
  /// A .huggingface.yaml, at any depth.
  bool saw_card_file = false;
};

/// Of a folder that has a subfolder `split`, those that are named for other splits are left out.
Walk WalkLocation(Store& store, const Location& location, const std::string& split);

}  // namespace pqfeed
