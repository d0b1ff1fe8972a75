#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "catalog/walk.h"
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
  using Kind = Location::Kind;

  Kind kind = Kind::kFile;
  /// The folder that the source names or starts with, up to a last slash.
  std::string root;
  /// Never empty.
  std::vector<SourceFile> files;
  /// RewriteOptions::columns, without the partitions, which the copies' folders keep.
  std::vector<std::string> columns;
  /// The dataset card, without which a whole copy would be read otherwise.
  std::optional<FileInfo> card;
};

SourceFiles ListSourceFiles(Store& store, const std::string& source, const RewriteOptions& options);

}  // namespace pqfeed
