#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "catalog/column_mapping.h"
#include "catalog/records.h"
#include "catalog/writer_metadata.h"
#include "format/footer.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// A chosen column as one file has it.
struct StoredColumn {
  std::string name;
  std::vector<PathStep> path;
  /// As SchemaLeaf::parent_definition.
  std::vector<uint8_t> parent_definition;
  Leaf leaf;
  std::string temporal;
  DeclaredShape declared;
  std::vector<std::string> class_names;
  bool uuid = false;
  bool pandas_index = false;
  /// It was not asked for, but may stand in for a column that other files have: one below its name
  /// or beside it in its struct, or one whose name differs in case.
  bool only_for_others = false;
  /// Why it cannot be delivered, to follow its name in a sentence; empty if it can.
  std::string refusal;

  size_t depth() const { return leaf.nesting.depth(); }
  bool rows_can_be_null() const {
    return (depth() > 0 ? leaf.nesting.item_definition[0] - 1 : leaf.nesting.max_definition) > 0;
  }
  std::string TypeName() const;
  bool operator==(const StoredColumn&) const = default;
};

/// The chosen columns of the files that share a schema.
struct StoredSchema {
  /// In the file's order.
  std::vector<StoredColumn> columns;
  std::vector<int> ordinals;
  size_t leaves = 0;
  /// Those of the options' names that stand for a column here, chosen or not.
  std::set<std::string> names_found;
  /// Some of all its columns, for a message.
  std::string some_names;
  /// Leaves that cannot be delivered because a top-level column has their dotted name.
  std::vector<std::string> hidden;
  /// Hashes of all its top-level names in lower case, ascending.
  std::vector<size_t> top_names;
  /// Also covers what the catalog makes from it.
  Reservation reservation;
};

/// Whether `name` is the column's, or that of a struct or map around it.
bool NameCovers(std::string_view name, std::span<const PathStep> path);

/// Finds the columns that the options name in each file's schema. Files that agree share the
/// result, and those that repeat the last one's bytes cost only a comparison. Thread-safe.
class SchemaReader {
 public:
  using Schema = std::shared_ptr<const StoredSchema>;

  SchemaReader(const DatasetOptions& options, std::shared_ptr<MemoryBudget> budget);

  /// Of DatasetOptions::table. Each leaf's ordinal is its index in the table's columns.
  Schema ChooseFromTable() const;
  /// From Parquet's schema alone, which a footer has before its row groups.
  Schema Choose(Bytes schema);
  /// With what the keys at the footer's end add.
  Schema Annotate(const Schema& chosen, const FileMetadata& file);

 private:
  using Names = std::set<std::string, std::less<>>;

  using LeafVisitor = std::function<void(const SchemaLeaf&)>;

  /// `visit` shows every leaf, and returns how many are stored.
  std::shared_ptr<StoredSchema> ChooseAmong(
      const std::function<size_t(const LeafVisitor&)>& visit) const;
  Schema ChooseAnew(Bytes bytes) const;
  bool MayStandIn(const SchemaLeaf& leaf, const Names& lacking) const;
  Schema AnnotateAnew(const StoredSchema& chosen, const FileMetadata& file) const;

  const std::shared_ptr<MemoryBudget> budget_;
  const DatasetOptions& options_;
  const bool every_column_;
  std::optional<ColumnMapping> mapping_;
  Names wanted_;
  Names wanted_in_lower_case_;
  /// Those, and the names in options that choose nothing.
  Names mentioned_;

  std::mutex mutex_;
  Reservation copies_;
  std::vector<std::byte> last_bytes_;
  Schema last_chosen_;
  std::array<std::string, 4> last_keys_;
  Schema last_annotated_from_;
  /// The latest first.
  std::deque<Schema> annotated_;
};

}  // namespace pqfeed
