#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "format/bytes.h"

/// Reads a file's footer in one pass and keeps none of it. Numbers come as the file claims them,
/// and text refers to the footer's bytes. Throws kCorrupt.
namespace pqfeed {

/// One column of one row group. A required number that is absent is -1.
struct ChunkMetadata {
  int64_t codec = -1;
  int64_t entries = -1;
  int64_t uncompressed_bytes = -1;
  int64_t stored_bytes = -1;
  int64_t data_offset = -1;
  int64_t dictionary_offset = 0;
  int64_t index_offset = 0;
  int64_t index_bytes = 0;
  int64_t column_index_offset = 0;
  int64_t column_index_bytes = 0;
  int64_t text_bytes = 0;
  /// Negative where the footer does not say.
  int64_t nulls = -1;
  /// Of the histogram of definition levels: its length, its sum, and a bit for each level that
  /// occurs.
  uint64_t counted_levels = 0;
  uint64_t counted_entries = 0;
  uint64_t levels_seen = 0;
  uint64_t data_pages = 0;
  /// The bounds whose order FileMetadata::orders_by_type gives, and not the older ones.
  std::optional<std::string_view> min_value;
  std::optional<std::string_view> max_value;
  bool max_is_exact = false;
  std::string_view other_file;
  bool described = false;
  bool encrypted = false;
  bool delta_encoded = false;
  std::optional<int64_t> unknown_encoding;
};

/// The `created_by` of a footer: "parquet-mr version 1.8.1 (build 4aba4da)".
struct WriterVersion {
  explicit WriterVersion(std::string_view created_by = "");

  bool IsBefore(std::string_view name, std::array<int, 3> fixed) const {
    return application == name && version < fixed;
  }

  std::string_view application;
  std::array<int, 3> version{};
};

struct FileMetadata {
  int64_t rows = 0;
  WriterVersion writer;
  /// The values of the keys `ARROW:schema`, `huggingface` and `pandas`, and Spark's schema.
  std::string_view arrow_schema;
  std::string_view hugging_face;
  std::string_view pandas;
  std::string_view spark;
  /// It says that each column's bounds are in the order of its type.
  bool orders_by_type = false;
};

/// The part of a footer that VisitSchema reads.
Bytes FindSchema(Bytes footer);

/// The same footer with an empty list of row groups.
std::vector<std::byte> WithoutRowGroups(Bytes footer);

/// Gets a row group's number, its rows, and the wanted chunks unless it has no rows.
using RowGroupVisitor = std::function<void(uint32_t, int64_t, std::span<const ChunkMetadata>)>;

/// `wanted` ascends and numbers some of the schema's `leaves`. Other chunks are skipped.
FileMetadata ParseFooter(Bytes footer, size_t leaves, std::span<const int> wanted,
                         const RowGroupVisitor& visit);

/// A word at a time, to cost next to nothing beside the parse. Saved loader states depend on it.
uint64_t HashBytes(Bytes bytes);

}  // namespace pqfeed
