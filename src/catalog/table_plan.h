#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pqfeed/error.h"
#include "pqfeed/schema.h"

namespace pqfeed {

/// One version of a Delta or Iceberg table, as the table's own library describes it.
struct TablePlan {
  /// A leaf of the table's schema.
  struct Column {
    std::vector<PathStep> path;
    DType dtype = DType::kInt32;
    std::string temporal;
    bool uuid = false;
    /// As StoredColumn::refusal.
    std::string refusal;
    /// Empty, or as SchemaLeaf::field_ids. Where a file has ids too, they decide.
    std::vector<std::optional<int32_t>> field_ids;
    /// What files without ids may call it: the names of the path's fields, with a zero byte after
    /// each.
    std::vector<std::string> stored_names;
    bool is_partition = false;
    /// Empty, or for each of `files` the value that it has where the file does not store it.
    std::vector<std::optional<std::string>> constants;
  };
  struct File {
    std::string path;
    /// A bit for each deleted row, from the lowest bit of the first byte on.
    std::string deleted;
  };

  /// "Delta" or "Iceberg".
  std::string format;
  /// Its folder, with a last slash.
  std::string root;
  int64_t version = 0;
  std::vector<Column> columns;
  /// In path order.
  std::vector<File> files;

  /// The index in `files`. The path must be there.
  size_t Find(const std::string& path) const;
};

/// A path leads into a table, and DatasetOptions::table has no plan for it.
class TableNeedsPlan : public Error {
 public:
  TableNeedsPlan(const std::string& message, std::string table_format, std::string table_root)
      : Error(ErrorKind::kUnsupported, message),
        format(std::move(table_format)),
        root(std::move(table_root)) {}

  std::string format;
  std::string root;
};

}  // namespace pqfeed
