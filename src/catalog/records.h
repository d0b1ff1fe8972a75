#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/codec.h"
#include "format/leaf.h"
#include "pqfeed/schema.h"

namespace pqfeed {

/// A column that is read, as it is decoded from every file.
struct Field {
  /// Its type is the one that all files' types are converted to, after any cast.
  Column column;
  /// The length of the stored lists at each depth, for a tensor. Empty for any other column.
  std::vector<uint32_t> lengths;
  /// The files' metadata gives those lengths. Otherwise they were inferred from some rows.
  bool declared = false;
  /// The values are .npy files. The column is a tensor, or ragged with a level for each dimension.
  bool npy = false;
  /// Empty unless a tensor's dimensions are stored in another order than `column.shape` has them:
  /// dimension i of the delivered tensor is then dimension `permutation[i]` of the stored one.
  std::vector<uint32_t> permutation;
  /// Delivered in place of null values.
  std::optional<double> fill;
  /// The index in DatasetInfo::columns. For a member of a Stack, also its place in that row.
  size_t output = 0;
  std::optional<size_t> stack_position;

  /// The column then has no masks.
  void SetFill(double value) {
    fill = value;
    column.nullable = false;
    column.nullable_items.assign(column.nullable_items.size(), false);
    column.nullable_structs.clear();
  }
};

/// A field as one file stores it.
struct Leaf {
  /// Its number among the file's leaves. Negative where nothing is read: for a partition, and for a
  /// column that the file lacks. Its chunks are then empty.
  int ordinal = 0;
  /// In a file where the field has the null type, this is arbitrary: there are no values. Its
  /// lists may then also nest less deeply than the field's.
  ValueType type;
  Nesting nesting;
  /// What every row then holds, as bytes of `type.dtype`; empty for null.
  std::optional<std::string> constant;
  bool null_type = false;
  /// For each level of lists, the size that this file declares for them, or 0. It holds for ragged
  /// columns too. Empty where no level has one.
  std::vector<uint32_t> fixed_lengths;

  bool is_constant() const { return ordinal < 0; }
  bool operator==(const Leaf&) const = default;
};

/// One field of one row group, from the footer. The range lies inside the file.
struct Chunk {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t uncompressed_bytes = 0;
  /// Strings and binary once decoded. Repeats in a dictionary count only where the footer says.
  uint64_t decoded_text_bytes = 0;
  /// Level entries, which count nulls and empty lists too.
  uint64_t entries = 0;
  /// The dictionary page as stored; 0 if there is none or the footer does not say.
  uint64_t dictionary_bytes = 0;
  /// Entries without a value, where the footer says. Some writers count too few.
  std::optional<uint64_t> nulls;
  /// Null values inside lists, from a writer that counts those alone.
  uint64_t null_values = 0;
  uint64_t index_offset = 0;
  /// The offset index, which lies inside the file; 0 without one.
  uint32_t index_bytes = 0;
  /// 0 where the footer does not say.
  uint32_t data_pages = 0;
  Codec codec = Codec::kNone;
  bool delta_encoded = false;
  /// The footer's count of nulls is above zero, whatever its writer means by it.
  bool counts_nulls = false;
  /// Arrow before 3.0 marked compressed version 2 pages as not compressed.
  bool always_compressed = false;

  uint64_t end() const { return offset + bytes; }
  bool compressed() const { return codec != Codec::kNone; }
};

/// A row group that has rows.
struct RowGroup {
  uint32_t file = 0;
  /// Its number within the file.
  uint32_t ordinal = 0;
  uint64_t first_id = 0;
  /// Its first row's number within the file.
  uint64_t first_row = 0;
  uint64_t rows = 0;
  /// Those that are not deleted. Only they have ids.
  uint64_t live_rows = 0;
  /// Of the chosen columns.
  uint64_t stored_bytes = 0;
};

/// The entries in each of a chunk's rows, where the file promises that all have as many. Otherwise
/// it is 0, and a page's rows cannot be told from its header.
inline uint64_t DeclaredRowValues(const Chunk& chunk, const RowGroup& group, const Field& field,
                                  const Leaf& leaf) {
  if (leaf.nesting.depth() == 0) {
    return 1;
  }
  // Were the shape only inferred, rows of other lengths in a page that we pass over could shift all
  // later rows unseen.
  const bool declared = !field.lengths.empty() && field.declared &&
                        chunk.entries % group.rows == 0 &&
                        chunk.entries / group.rows == field.column.row_values();
  return declared ? field.column.row_values() : 0;
}

}  // namespace pqfeed
