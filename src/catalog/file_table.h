#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "catalog/records.h"
#include "catalog/stored_schema.h"
#include "format/statistics.h"
#include "io/store.h"

namespace pqfeed {

/// What can be believed of a chunk of single values.
struct ChunkStatistics : Statistics {
  /// Where its pages' statistics are; empty if there are none to believe.
  ByteRange column_index;
  /// A count of no nulls can be believed too, here and there.
  bool counts_all_nulls = false;
};

/// What is kept of one footer: the row groups that have rows, and their chosen chunks at about 20
/// bytes each. Every size and offset in it has been checked against the file. Immutable.
class FileTable {
 public:
  struct Group {
    uint32_t ordinal = 0;
    uint64_t rows = 0;
  };

  FileTable() = default;
  /// Errors name the file.
  FileTable(Bytes footer, const FileInfo& file, SchemaReader& schemas,
            const std::shared_ptr<MemoryBudget>& budget, bool keeps_statistics = false);

  const StoredSchema& schema() const { return *schema_; }
  const std::vector<Group>& groups() const { return groups_; }
  uint64_t rows() const { return rows_; }
  uint64_t footer_hash() const { return footer_hash_; }
  /// `slot` is an index in the schema's columns.
  Chunk chunk(size_t group, size_t slot) const;
  /// Only with `keeps_statistics`.
  ChunkStatistics statistics(size_t group, size_t slot) const;
  /// For a nested column whose chunks all have a histogram of their definition levels, a bit for
  /// each level below the highest that occurs.
  std::optional<uint64_t> null_levels(size_t slot) const;
  /// By slot, the columns that this file's chunks make unreadable, as StoredColumn::refusal.
  const std::map<size_t, std::string>& refusals() const { return refusals_; }
  /// Without the schema, but with the catalog's own entries for its row groups.
  uint64_t MemoryBytes() const { return reservation_.bytes(); }

 private:
  void AddGroup(uint32_t ordinal, uint64_t rows, std::span<const ChunkMetadata> chunks);
  void AddChunk(const ChunkMetadata& source, size_t slot, uint64_t rows);
  void KeepStatistics(const ChunkMetadata& source);
  void NoteWriter(const WriterVersion& writer);
  bool BelievesBounds(const ValueType& type) const;
  bool BelievesNullCount(const StoredColumn& column) const;
  template <typename Item>
  void MakeRoom(std::vector<Item>& items, size_t more);
  template <typename Item>
  void Shrink(std::vector<Item>& items);

  SchemaReader::Schema schema_;
  Reservation reservation_;
  uint64_t file_bytes_ = 0;
  uint64_t rows_ = 0;
  uint64_t footer_hash_ = 0;
  std::vector<Group> groups_;
  /// Each chunk is a series of varints in `packed_`, from its entry in `starts_`.
  std::vector<uint32_t> starts_;
  std::vector<uint8_t> packed_;
  std::vector<uint64_t> null_levels_;
  std::map<size_t, std::string> refusals_;
  /// Empty, or as `starts_`.
  std::vector<ChunkStatistics> statistics_;

  bool has_bounds_ = false;
  bool has_sound_statistics_ = false;
  bool orders_without_sign_ = false;
  bool sizes_fall_short_ = false;
  bool always_compressed_ = false;
  bool counts_null_lists_ = false;
  bool counts_only_null_values_ = false;
  bool statistics_are_signed_ = false;
};

}  // namespace pqfeed
