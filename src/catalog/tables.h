#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "catalog/file_table.h"
#include "catalog/handle_pool.h"

namespace pqfeed {

/// Where a field's values are in each file.
struct FieldSource {
  /// For each of Tables::schemas, an index in its columns. Empty for a partition.
  std::vector<uint32_t> slots;
  /// A partition's leaf for each file.
  std::vector<Leaf> partition;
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
    return schemas[schema_of[file]].stored->columns[source.slots[schema_of[file]]];
  }
  Chunk chunk(size_t group, const FieldSource& source) const {
    const size_t file = groups[group].file;
    return files[file].chunk(group - first_group[file], source.slots[schema_of[file]]);
  }

  const std::vector<FileInfo>* listed = nullptr;
  std::vector<FileTable> files;
  /// Those of the files that have rows, or else of the first file that has columns.
  std::vector<Schema> schemas;
  /// By file. One without rows has no say, and counts as having the first schema.
  std::vector<uint32_t> schema_of;
  std::vector<size_t> first_group;
  std::vector<RowGroup> groups;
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
                  const std::shared_ptr<MemoryBudget>& budget);

}  // namespace pqfeed
