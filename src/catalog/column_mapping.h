#pragma once

#include <map>
#include <optional>
#include <string>

#include "catalog/table_plan.h"
#include "format/schema.h"

namespace pqfeed {

/// Gives the leaves of a table's files the names that the table has for them.
class ColumnMapping {
 public:
  /// The plan must outlive it.
  explicit ColumnMapping(const TablePlan& table);

  /// Empty for a column that was dropped. A dropped field of a struct gets a name that no column
  /// has, since it still tells where the struct is null. Throws kUnsupported where the table goes
  /// by ids alone, and the leaf has none.
  std::optional<SchemaLeaf> Rename(SchemaLeaf leaf) const;

 private:
  /// For each column and each struct around one, the names of the fields down to it.
  std::map<std::string, std::vector<std::string>> by_id_;
  std::map<std::string, std::vector<std::string>> by_name_;
};

/// A column of the table as if a file stored it, with nulls allowed.
SchemaLeaf LeafOf(const TablePlan::Column& column);

}  // namespace pqfeed
