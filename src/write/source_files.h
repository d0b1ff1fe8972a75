#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/store.h"
#include "write/rewrite.h"

namespace pqfeed {

/// A file that a rewrite copies.
struct SourceFile {
  FileInfo info;
  /// The copy's path below the destination.
  std::string name;
  /// For a sample: only the row groups that hold this many first rows are copied.
  std::optional<uint64_t> first_rows;
};

struct SourceFiles {
  enum class Kind { kFile, kFolder, kGlob };

  Kind kind = Kind::kFile;
  /// The folder that the source names or starts with, up to a last slash.
  std::string root;
  /// In path order, and never empty.
  std::vector<SourceFile> files;
  /// RewriteOptions::columns, without the partitions, which the copies' folders keep.
  std::vector<std::string> columns;
};

/// Adds to `warnings` as a reader would.
SourceFiles ListSourceFiles(Store& store, const std::string& source, const RewriteOptions& options,
                            std::vector<std::string>& warnings);

}  // namespace pqfeed
