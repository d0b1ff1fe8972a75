#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pqfeed {

enum class DType {
  kBool,  // one byte, 0 or 1
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kString,
  kBinary,
};

/// Bytes per value; 1 for strings and binary, whose values are their bytes.
size_t ByteWidth(DType dtype);
/// "float32", "string" and so on.
std::string_view Name(DType dtype);

/// One step from a row down to a column's values.
struct PathStep {
  enum class Kind {
    kField,  // the member `name` of the row, of a struct, or of a map's entry ("key", "value")
    kList,   // the items of a list
    kMap,    // the entries of a map
  };
  Kind kind = Kind::kField;
  std::string name;

  auto operator<=>(const PathStep&) const = default;
};

/// A column as it is delivered. Each leaf of a struct or a map is a column with a dotted name.
struct Column {
  std::string name;
  DType dtype = DType::kFloat32;
  /// One row's dimensions. Empty for a scalar and for a variable column.
  std::vector<int64_t> shape;
  /// Levels of lists whose lengths vary from row to row.
  int ragged_depth = 0;
  /// Some row may be null, so batches carry a validity mask.
  bool nullable = false;
  /// What integers stand for, in Arrow's words ("date32[day]", "timestamp[us]"); else empty.
  std::string temporal;
  /// Where the column lies in a row: `messages.role` is field "messages", list, field "role". It
  /// has a kList or kMap step for each level that the file stores, in a tensor too.
  std::vector<PathStep> path;
  /// What the integers of a Hugging Face ClassLabel stand for; else empty.
  std::vector<std::string> class_names;
  /// The binary values are UUIDs.
  bool uuid = false;
  /// For each mask that ColumnView::item_valid can have, whether the footers lead one to expect it:
  /// for numbers, they count nulls among them; for strings and lists, they do not rule nulls out.
  std::vector<bool> nullable_items;
  /// The steps of `path` that name a field of a struct which may be null.
  std::vector<size_t> nullable_structs;
  /// It was added by DatasetOptions::struct_masks, and is null just where the struct at `path` is.
  /// Elsewhere it has an empty list.
  bool masks_struct = false;

  bool is_bytes() const { return dtype == DType::kString || dtype == DType::kBinary; }
  /// Arrays of offsets in a batch: one per ragged level, and one more for strings and binary.
  int offset_levels() const { return ragged_depth + (is_bytes() ? 1 : 0); }
  bool is_fixed() const { return offset_levels() == 0; }
  /// Values and bytes in one row of a fixed column.
  uint64_t row_values() const;
  uint64_t row_bytes() const { return row_values() * ByteWidth(dtype); }
  /// "float32[16,32]", "list<int64>" and so on.
  std::string TypeName() const;

  bool operator==(const Column&) const = default;
};

struct DataFile {
  std::string path;
  uint64_t bytes = 0;
  uint64_t first_id = 0;
  /// Without those that a table has deleted.
  uint64_t rows = 0;
  uint64_t row_groups = 0;
  /// A hash of the footer, whose statistics tell apart files that have one name and size, and of
  /// which rows are deleted.
  uint64_t footer_hash = 0;
  /// An object's version; empty for a local file.
  std::string etag;
};

/// What the footers say. Sample ids number the rows of the files, one file after another.
struct DatasetInfo {
  std::vector<Column> columns;
  std::vector<DataFile> files;
  uint64_t rows = 0;
  uint64_t row_groups = 0;
  uint64_t max_group_rows = 0;
  /// Bytes that the chosen columns occupy in storage.
  uint64_t stored_bytes = 0;
  /// Delivered bytes per sample: exact where every column is fixed, else an estimate.
  uint64_t sample_bytes = 0;
  /// The codecs in use, in lower case; "none" stands for uncompressed.
  std::vector<std::string> codecs;
  /// The id just past each row group that has rows, ascending.
  std::vector<uint64_t> group_ends;
  /// What it takes to reach one row in the middle of a row group: the stored bytes of an average
  /// data page and of an average dictionary, each summed over the chosen columns.
  uint64_t page_bytes = 0;
  uint64_t dictionary_bytes = 0;
  /// What was found at the path and why these files were taken, in words.
  std::string layout;
  /// A Delta table's version, or an Iceberg table's snapshot.
  std::optional<int64_t> table_version;

  /// Index in `files` of the file that holds a sample. Throws if there is no such sample.
  size_t FileOf(uint64_t id) const;
};

}  // namespace pqfeed
