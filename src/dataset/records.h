#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pages/levels.h"
#include "pqfeed/schema.h"

namespace pqfeed {

/// How a column's values are laid out in a PLAIN page.
enum class ValueLayout {
  kNumbers,     // as they are delivered
  kWidened,     // 8- and 16-bit integers, stored in 32 bits
  kByteArrays,  // each behind its length
  kOther,       // booleans, fixed-length binary and the null type
};

/// A top-level column as one file stores it.
struct StoredColumn {
  std::string name;
  /// Why it cannot be delivered. If set, nothing below is.
  std::string refusal;
  int leaf = 0;
  DType dtype = DType::kFloat32;
  std::string temporal;
  ValueLayout layout = ValueLayout::kNumbers;
  /// `levels.lengths` is what the file declares, until the dataset has settled the shape.
  LevelRules levels;
  /// Empty unless the file declares every list's length.
  std::vector<int64_t> declared_shape;

  std::string TypeName() const;
};

/// One column of one row group, from the footer. The range lies inside the file.
struct Chunk {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t uncompressed_bytes = 0;
  /// Strings and binary once decoded. Repeats in a dictionary count only where the footer says.
  uint64_t decoded_text_bytes = 0;
  uint64_t entries = 0;
  /// The dictionary page as stored; 0 if there is none or the footer does not say.
  uint64_t dictionary_bytes = 0;
  uint64_t index_offset = 0;
  /// Entries without a value, where the footer says.
  std::optional<uint64_t> nulls;
  /// 0 without a page index.
  uint32_t index_bytes = 0;
  /// 0 where the footer does not say.
  uint32_t data_pages = 0;
  /// An arrow::Compression::type; 0 is uncompressed.
  uint8_t codec = 0;
  bool delta_encoded = false;

  uint64_t end() const { return offset + bytes; }
  bool compressed() const { return codec != 0; }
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
  /// Of the chosen columns.
  uint64_t stored_bytes = 0;
};

}  // namespace pqfeed
