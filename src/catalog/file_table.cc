#include "catalog/file_table.h"

#include <algorithm>
#include <utility>

#include "base/cancel.h"
#include "base/checked.h"
#include "catalog/error_place.h"

namespace pqfeed {
namespace {

constexpr uint64_t kFirstPageOffset = 4;
constexpr size_t kMostPackedBytes = 1 + 10 * 10;

/// A packed chunk's first byte.
constexpr uint8_t kCodecBits = 0x0f;
constexpr uint8_t kDeltaBit = 0x10;

void PackNumber(uint64_t value, std::vector<uint8_t>& out) {
  for (; value >= 0x80; value >>= 7) {
    out.push_back(static_cast<uint8_t>(value | 0x80));
  }
  out.push_back(static_cast<uint8_t>(value));
}

uint64_t UnpackNumber(const uint8_t*& at) {
  uint64_t value = *at & 0x7f;
  for (int shift = 7; *at++ >= 0x80; shift += 7) {
    value |= uint64_t{*at & 0x7fU} << shift;
  }
  return value;
}

uint64_t Count(int64_t value, std::string_view what) {
  if (value < 0) {
    Corrupt(what, " is missing or negative");
  }
  return static_cast<uint64_t>(value);
}

std::string RefusalOf(const ChunkMetadata& chunk) {
  if (chunk.encrypted) {
    return "is encrypted";
  }
  if (!chunk.other_file.empty()) {
    return Cat("has its data in another file, '", chunk.other_file.substr(0, 200), "'");
  }
  if (chunk.codec == static_cast<int64_t>(Codec::kLzo)) {
    return "is compressed with LZO";
  }
  if (chunk.codec > static_cast<int64_t>(Codec::kLz4Raw)) {
    return Cat("is compressed with an unknown codec, number ", chunk.codec);
  }
  if (chunk.unknown_encoding) {
    return Cat("uses an unknown encoding, number ", *chunk.unknown_encoding);
  }
  return "";
}

void ReadRange(const ChunkMetadata& source, uint64_t file_bytes, Chunk& chunk) {
  chunk.offset = Count(source.data_offset, "the offset");
  chunk.bytes = Count(source.stored_bytes, "the size");
  // Some writers put 0 here to mean that there is no dictionary.
  if (source.dictionary_offset > 0 && source.dictionary_offset < source.data_offset) {
    chunk.dictionary_bytes = std::min(chunk.bytes, chunk.offset - source.dictionary_offset);
    chunk.offset = static_cast<uint64_t>(source.dictionary_offset);
  }
  if (chunk.offset < kFirstPageOffset || chunk.offset > file_bytes || chunk.bytes == 0 ||
      chunk.bytes > file_bytes - chunk.offset) {
    Corrupt("the footer puts ", chunk.bytes, " bytes at offset ", chunk.offset, " in a file of ",
            file_bytes);
  }
  // The pages can be found without an index, so one that cannot be there is passed over.
  if (source.index_offset > 0 && source.index_bytes > 0 && source.index_bytes <= INT32_MAX &&
      static_cast<uint64_t>(source.index_offset) + source.index_bytes <= file_bytes) {
    chunk.index_offset = static_cast<uint64_t>(source.index_offset);
    chunk.index_bytes = static_cast<uint32_t>(source.index_bytes);
  }
}

Chunk CheckChunk(const ChunkMetadata& source, const StoredColumn& column, uint64_t rows,
                 uint64_t file_bytes) {
  if (!source.described) {
    Corrupt("the footer does not describe the chunk");
  }
  Chunk chunk;
  ReadRange(source, file_bytes, chunk);
  chunk.entries = Count(source.entries, "the count of values");
  chunk.codec = static_cast<Codec>(Count(source.codec, "the codec"));
  chunk.uncompressed_bytes = Count(source.uncompressed_bytes, "the uncompressed size");
  if (chunk.compressed()) {
    CheckExpansion(chunk.codec, chunk.bytes, chunk.uncompressed_bytes);
  }
  // No page holds more than 2^31 entries, and none is shorter than its header.
  const bool possible = chunk.entries >> 31 <= chunk.bytes / 16;
  if (!possible || (column.depth() == 0 ? chunk.entries != rows : chunk.entries < rows)) {
    Corrupt("the footer claims ", chunk.entries, " values for ", rows, " rows in ", chunk.bytes,
            " bytes");
  }
  return chunk;
}

constexpr uint64_t kUnknownLevels = ~uint64_t{0};

/// Unknown without a histogram that adds up.
uint64_t NullLevelsOf(const ChunkMetadata& source, uint8_t max_definition) {
  const bool known = max_definition < 64 && source.counted_levels == max_definition + 1U &&
                     std::cmp_equal(source.counted_entries, source.entries);
  return known ? source.levels_seen & ((uint64_t{1} << max_definition) - 1) : kUnknownLevels;
}

}  // namespace

FileTable::FileTable(Bytes footer, const FileInfo& file, SchemaReader& schemas,
                     const std::shared_ptr<MemoryBudget>& budget, bool keeps_statistics)
    : reservation_(budget), file_bytes_(file.size), footer_hash_(HashBytes(footer)) {
  bool in_group = false;
  try {
    schema_ = schemas.Choose(FindSchema(footer));
    const FileMetadata metadata = ParseFooter(
        footer, schema_->leaves, schema_->ordinals,
        [&](uint32_t ordinal, int64_t rows, std::span<const ChunkMetadata> chunks) {
          ThrowIfCancelled();
          in_group = true;
          AddGroup(ordinal, static_cast<uint64_t>(rows), chunks);
          in_group = false;
          for (const ChunkMetadata& chunk : chunks.first(keeps_statistics ? chunks.size() : 0)) {
            KeepStatistics(chunk);
          }
        });
    // Some writers leave the file's own count at 0.
    if (metadata.rows != 0 && std::cmp_not_equal(metadata.rows, rows_)) {
      Corrupt("it claims ", metadata.rows, " rows, but its row groups hold ", rows_);
    }
    NoteWriter(metadata.writer);
    has_bounds_ = metadata.orders_by_type && !statistics_are_signed_;
    schema_ = schemas.Annotate(schema_, metadata);
    Shrink(groups_);
    Shrink(starts_);
    Shrink(packed_);
    reservation_.Resize(reservation_.bytes() + groups_.size() * sizeof(RowGroup));
  } catch (...) {
    RethrowAt(in_group ? file.path : file.path + ": footer");
  }
}

template <typename Item>
void FileTable::MakeRoom(std::vector<Item>& items, size_t more) {
  if (const size_t old = items.capacity(); items.size() + more > old) {
    const size_t capacity = std::max(items.size() + more, old + old / 2);
    reservation_.Resize(reservation_.bytes() + capacity * sizeof(Item));
    items.reserve(capacity);
    reservation_.Resize(reservation_.bytes() - old * sizeof(Item));
  }
}

template <typename Item>
void FileTable::Shrink(std::vector<Item>& items) {
  const size_t old = items.capacity();
  reservation_.Resize(reservation_.bytes() + items.size() * sizeof(Item));
  items.shrink_to_fit();
  reservation_.Resize(reservation_.bytes() - old * sizeof(Item));
}

void FileTable::AddGroup(uint32_t ordinal, uint64_t rows, std::span<const ChunkMetadata> chunks) {
  if (rows == 0) {
    return;
  }
  MakeRoom(groups_, 1);
  MakeRoom(starts_, chunks.size());
  for (size_t slot = 0; slot < chunks.size(); ++slot) {
    try {
      AddChunk(chunks[slot], slot, rows);
    } catch (...) {
      RethrowAt(Cat("row group ", ordinal, ", column '", schema_->columns[slot].name, "'"));
    }
  }
  groups_.push_back({ordinal, rows});
  rows_ = CheckedAdd(rows_, rows);
}

void FileTable::AddChunk(const ChunkMetadata& source, size_t slot, uint64_t rows) {
  // More than any budget, and little enough to add up safely.
  constexpr int64_t kMostBelieved = int64_t{1} << 44;
  Chunk chunk;
  if (std::string refusal = RefusalOf(source); refusal.empty()) {
    chunk = CheckChunk(source, schema_->columns[slot], rows, file_bytes_);
  } else if (!refusals_.contains(slot)) {
    reservation_.Resize(reservation_.bytes() + 128 + refusal.size());
    refusals_.emplace(slot, std::move(refusal));
  }
  if (const StoredColumn& column = schema_->columns[slot]; column.path.size() > 1) {
    MakeRoom(null_levels_, schema_->columns.size() - null_levels_.size());
    null_levels_.resize(schema_->columns.size());
    null_levels_[slot] |= NullLevelsOf(source, column.leaf.nesting.max_definition);
  }
  MakeRoom(packed_, kMostPackedBytes);
  if (packed_.size() > UINT32_MAX) {
    Fail(ErrorKind::kUnsupported, "the footer has too many chunks");
  }
  starts_.push_back(static_cast<uint32_t>(packed_.size()));
  packed_.push_back(static_cast<uint8_t>(chunk.codec) | (source.delta_encoded ? kDeltaBit : 0));
  for (const uint64_t number :
       {chunk.offset, chunk.bytes, chunk.compressed() ? chunk.uncompressed_bytes : 0,
        static_cast<uint64_t>(std::clamp<int64_t>(source.text_bytes, 0, kMostBelieved)),
        chunk.entries - rows, chunk.dictionary_bytes,
        source.nulls < 0 ? 0 : static_cast<uint64_t>(source.nulls) + 1, chunk.index_offset,
        uint64_t{chunk.index_bytes}, source.data_pages > UINT32_MAX ? 0 : source.data_pages}) {
    PackNumber(number, packed_);
  }
}

void FileTable::KeepStatistics(const ChunkMetadata& source) {
  MakeRoom(statistics_, 1);
  ChunkStatistics& kept = statistics_.emplace_back();
  if (source.min_value && source.max_value) {
    reservation_.Resize(reservation_.bytes() + source.min_value->size() + source.max_value->size());
    kept.bounds = {std::string(*source.min_value), std::string(*source.max_value),
                   source.max_is_exact};
  }
  const auto offset = static_cast<uint64_t>(source.column_index_offset);
  const auto bytes = static_cast<uint64_t>(source.column_index_bytes);
  if (offset <= file_bytes_ && bytes <= file_bytes_ - offset) {
    kept.column_index = {offset, offset + bytes};
  }
}

/// Rows that are passed over are never checked, so a writer is believed only where it is known to
/// be right. Polars, for one, gives wrong bounds for floats beside NaNs and for wide decimals.
bool FileTable::BelievesBounds(const ValueType& type) const {
  if (!has_bounds_ || type.physical == PhysicalType::kInt96) {
    return false;
  }
  if (type.decimal ? type.physical >= PhysicalType::kByteArray
                   : type.dtype >= DType::kFloat16 && type.dtype <= DType::kFloat64) {
    return has_sound_statistics_;
  }
  return has_sound_statistics_ || orders_without_sign_ || type.decimal ||
         type.dtype <= DType::kInt64;
}

ChunkStatistics FileTable::statistics(size_t group, size_t slot) const {
  const StoredColumn& column = schema_->columns[slot];
  ChunkStatistics kept = BelievesBounds(column.leaf.type)
                             ? statistics_[group * schema_->columns.size() + slot]
                             : ChunkStatistics();
  if (has_sound_statistics_) {
    kept.nulls = chunk(group, slot).nulls;
  } else {
    kept.column_index = {};
  }
  // Arrow has counted too few inside structs, and others have given 0 where they did not count.
  kept.counts_all_nulls = counts_null_lists_ && column.path.size() == 1;
  return kept;
}

void FileTable::NoteWriter(const WriterVersion& writer) {
  // Arrow before 11 left values and nulls of dictionary arrays out, and before 4 misordered
  // decimals.
  has_sound_statistics_ = (writer.application == "parquet-cpp-arrow" &&
                           !writer.IsBefore("parquet-cpp-arrow", {11, 0, 0})) ||
                          writer.application == "parquet-mr" || writer.application == "parquet-rs";
  orders_without_sign_ = writer.application == "DuckDB" || writer.application.starts_with("Polars");
  // These left the dictionary's header out of a chunk's size.
  sizes_fall_short_ = writer.IsBefore("parquet-mr", {1, 2, 9});
  always_compressed_ = writer.IsBefore("parquet-cpp", {2, 0, 0});
  // Others, Polars among them, may count only the nulls inside a list.
  counts_null_lists_ =
      writer.application.starts_with("parquet-cpp") || writer.application.starts_with("parquet-mr");
  counts_only_null_values_ = writer.application.starts_with("Polars");
  statistics_are_signed_ =
      writer.IsBefore("parquet-mr", {1, 10, 0}) || writer.IsBefore("parquet-cpp", {1, 3, 0});
}

/// Statistics are dropped whole where Arrow drops them, since Column::nullable follows from them.
bool FileTable::BelievesNullCount(const StoredColumn& column) const {
  if (column.leaf.null_type || (column.depth() > 0 && !counts_null_lists_)) {
    return false;
  }
  const DType dtype = column.leaf.type.dtype;
  const bool unsigned_order =
      dtype >= DType::kString || (dtype >= DType::kUInt8 && dtype <= DType::kUInt64);
  return !(statistics_are_signed_ && unsigned_order);
}

std::optional<uint64_t> FileTable::null_levels(size_t slot) const {
  const bool known = slot < null_levels_.size() && schema_->columns[slot].path.size() > 1 &&
                     null_levels_[slot] != kUnknownLevels;
  return known ? std::optional(null_levels_[slot]) : std::nullopt;
}

Chunk FileTable::chunk(size_t group, size_t slot) const {
  const uint8_t* at = &packed_[starts_[group * schema_->columns.size() + slot]];
  const uint8_t flags = *at++;
  Chunk chunk;
  chunk.codec = static_cast<Codec>(flags & kCodecBits);
  chunk.delta_encoded = (flags & kDeltaBit) != 0;
  chunk.always_compressed = always_compressed_;
  chunk.offset = UnpackNumber(at);
  chunk.bytes = UnpackNumber(at);
  chunk.uncompressed_bytes = UnpackNumber(at) + (chunk.compressed() ? 0 : chunk.bytes);
  chunk.decoded_text_bytes = std::max(chunk.uncompressed_bytes, UnpackNumber(at));
  chunk.entries = UnpackNumber(at) + groups_[group].rows;
  chunk.dictionary_bytes = UnpackNumber(at);
  const uint64_t nulls = UnpackNumber(at);
  chunk.counts_nulls = nulls > 1;
  if (nulls > 0 && BelievesNullCount(schema_->columns[slot])) {
    chunk.nulls = nulls - 1;
  } else if (nulls > 0 && counts_only_null_values_) {
    chunk.null_values = nulls - 1;
  }
  chunk.index_offset = UnpackNumber(at);
  chunk.index_bytes = static_cast<uint32_t>(UnpackNumber(at));
  chunk.data_pages = static_cast<uint32_t>(UnpackNumber(at));
  chunk.bytes += sizes_fall_short_ ? std::min<uint64_t>(100, file_bytes_ - chunk.end()) : 0;
  return chunk;
}

}  // namespace pqfeed
