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

  /// Empty for a leaf that the table does not have, as one that was dropped. Throws kUnsupported
  /// where the table goes by ids alone, and the leaf has none.
  std::optional<SchemaLeaf> Rename(SchemaLeaf leaf) const;

 private:
  std::map<std::string, const TablePlan::Column*> by_id_;
  std::map<std::string, const TablePlan::Column*> by_name_;
};

/// A column of the table as if a file stored it, with nulls allowed.
SchemaLeaf LeafOf(const TablePlan::Column& column);

}  // namespace pqfeed
