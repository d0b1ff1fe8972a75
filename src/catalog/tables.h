#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "catalog/file_table.h"
#include "catalog/handle_pool.h"
#include "pqfeed/row_selection.h"

namespace pqfeed {

constexpr uint32_t kNoSlot = UINT32_MAX;

/// Where a field's values are in each file.
struct FieldSource {
  /// For each of Tables::schemas, an index in its columns. Empty for a partition.
  std::vector<uint32_t> slots;
  /// By the schemas that lack the field, a column of the null type in its place. Their slot is that
  /// of a neighbour in the field's struct, or kNoSlot.
  std::map<uint32_t, StoredColumn> stand_ins;
  /// Empty, or for each file the leaf to use where nothing is read.
  std::vector<Leaf> constants;
  /// For each of Tables::schemas, the leaf to read in place of the stored one. Mostly empty.
  std::vector<Leaf> leaves;
  /// For each of those, a bit for each definition level below the highest that may occur. Empty
  /// for a scalar without nulls.
  std::vector<uint64_t> null_levels;
  /// Some values are known to be null: a scalar's rows, or what the innermost lists hold.
  bool has_null_values = false;
  /// The file that the field's shape was taken from.
  size_t shape_file = 0;
};

/// A field while the dataset is being opened.
struct Candidate {
  Field field;
  FieldSource source;
  /// The message that says why it cannot be delivered; empty if it can.
  std::string refusal;
};

/// What is kept of all the footers. Immutable.
struct Tables {
  struct Schema {
    const StoredSchema* stored = nullptr;
    /// The first that has it.
    size_t file = 0;
  };

  const std::string& path(size_t file) const { return (*listed)[file].path; }
  const StoredColumn& stored(size_t file, const FieldSource& source) const {
    const auto stand_in = source.stand_ins.find(schema_of[file]);
    return stand_in == source.stand_ins.end() ? in_slot(file, source) : stand_in->second;
  }
  const StoredColumn& in_slot(size_t file, const FieldSource& source) const {
    return schemas[schema_of[file]].stored->columns[source.slots[schema_of[file]]];
  }
  /// That of the slot. For a stand-in that is not read, it has the counts of its rows and no bytes.
  Chunk chunk(size_t group, const FieldSource& source) const;
  Chunk chunk_in_slot(size_t group, const FieldSource& source) const {
    const size_t file = groups[group].file;
    return files[file].chunk(group - first_group[file], source.slots[schema_of[file]]);
  }
  /// FieldSource::leaves, which this fills with the stored ones if it is empty.
  std::vector<Leaf>& LeavesToChange(FieldSource& source) const;

  const std::vector<FileInfo>* listed = nullptr;
  std::vector<FileTable> files;
  /// Those of the files that have rows, or else of the first file that has columns.
  std::vector<Schema> schemas;
  /// By file. One without rows has no say, and counts as having the first schema.
  std::vector<uint32_t> schema_of;
  std::vector<size_t> first_group;
  std::vector<RowGroup> groups;
  /// By file; null for one without deleted rows.
  std::vector<std::unique_ptr<const RowSelection>> selections;
  /// The columns that a table has, whatever its files store. Null for plain files.
  SchemaReader::Schema declared;
  /// Copies of the files' schemas, where `schemas` has other spellings of their names.
  std::vector<SchemaReader::Schema> respelled;
  /// For what the catalog has for each file.
  Reservation reservation;
};

/// Thrown where opening does not fit the budget, with an amount that it does fit.
class OpeningNeedsMemory : public Error {
 public:
  OpeningNeedsMemory(uint64_t needed, const std::string& purpose)
      : Error(ErrorKind::kMemory, purpose), bytes(needed) {}

  uint64_t bytes;
};

/// Reads and parses the footer of every file in the pool, which must outlive the result.
Tables ReadTables(HandlePool& handles, const StorageCosts& costs, const DatasetOptions& options,
                  const std::shared_ptr<MemoryBudget>& budget, bool keeps_statistics = false);

}  // namespace pqfeed
