#include "decode/block.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "decode/records.h"

namespace pqfeed {
namespace {

/// The processor starts reading ahead by itself only after a row's first lines.
constexpr size_t kRowsAhead = 8;

void PrefetchStart(const std::byte* row, uint64_t bytes) {
  for (size_t offset = 0; offset < std::min<uint64_t>(bytes, 256); offset += 64) {
    __builtin_prefetch(row + offset, 0, 2);
  }
}

void CopyPointedStrings(std::span<const std::byte* const> strings, size_t depth,
                        ColumnWriter& out) {
  const auto length = [](const std::byte* string) { return LoadUnaligned<uint32_t>(string); };
  const std::span<int64_t> lengths = out.AddLengths(depth, strings.size());
  uint64_t bytes = 0;
  for (size_t index = 0; index < strings.size(); ++index) {
    __builtin_prefetch(strings[std::min(index + 4 * kRowsAhead, strings.size() - 1)]);
    bytes += length(strings[index]);
    if (!lengths.empty()) {
      lengths[index] = length(strings[index]);
    }
  }
  std::byte* next = out.AddValues(bytes).data();
  for (size_t index = 0; next != nullptr && index < strings.size(); ++index) {
    if (index + kRowsAhead < strings.size()) {
      PrefetchStart(strings[index + kRowsAhead], length(strings[index + kRowsAhead]));
    }
    const Bytes value(strings[index] + sizeof(uint32_t), length(strings[index]));
    CopyToBatch(value, std::exchange(next, next + value.size()));
  }
}

}  // namespace

void CopyItems(const ColumnBuffers& from, uint64_t first, uint64_t count, size_t batch_row,
               ColumnWriter& out) {
  out.BeginRows(batch_row);
  for (size_t depth = 0; depth <= from.levels(); ++depth) {
    const std::span valid(from.mask(depth) == nullptr ? nullptr : from.mask(depth) + first,
                          from.mask(depth) == nullptr ? 0 : count);
    const std::byte* const values = from.values() + first * from.width();
    if (depth < from.levels()) {
      const int64_t* offsets = from.offsets(depth) + first;
      const std::span<int64_t> lengths = out.AddLengths(depth, count);
      for (size_t slot = 0; slot < lengths.size(); ++slot) {
        lengths[slot] = offsets[slot + 1] - offsets[slot];
      }
      first = offsets[0];
      count = offsets[count] - offsets[0];
    } else if (out.column().is_bytes() && from.width() > 1) {
      CopyPointedStrings({reinterpret_cast<const std::byte* const*>(values), count}, depth, out);
    } else if (const std::span<std::byte> room = out.AddValues(count); !room.empty()) {
      CopyToBatch({values, room.size()}, room.data());
    }
    if (!valid.empty()) {
      out.MarkNulls(depth, valid);
    }
  }
}

Block::Block(const BatchFormat& format, size_t rows, size_t piece_rows)
    : layout_(LayoutOf(format)),
      piece_bits_(std::countr_zero(piece_rows)),
      records_(rows * layout_.record_bytes),
      pieces_(CeilDiv(rows, piece_rows)),
      had_rare_nulls_(format.columns.size()) {}

RowLayout Block::LayoutOf(const BatchFormat& format) {
  // The `raw` and `null` readers' batches have only ids to mix.
  return RowLayout(format.delivers_samples ? format.columns : std::vector<Column>());
}

uint64_t Block::BytesFor(const BatchFormat& format, size_t rows) {
  return CheckedMul(rows, LayoutOf(format).record_bytes);
}

uint64_t Block::Store(size_t index, BatchBuilder& batch,
                      std::vector<std::shared_ptr<const void>> strings) {
  std::vector<const std::byte*> sources;
  sources.reserve(layout_.fields.size());
  for (const RowLayout::Field& field : layout_.fields) {
    using enum RowLayout::Field::Kind;
    sources.push_back(field.kind == kId       ? std::as_bytes(batch.ids()).data()
                      : field.kind == kValues ? batch.OfColumn(field.column).values()
                                              : reinterpret_cast<const std::byte*>(
                                                    batch.OfColumn(field.column).mask(0)));
  }
  PackRecords(layout_, sources, batch.rows(),
              records_.data() + (index << piece_bits_) * layout_.record_bytes);

  Piece& piece = pieces_[index];
  piece.strings = std::move(strings);
  piece.rare_nulls.clear();
  piece.unpacked.resize(layout_.unpacked.size());
  uint64_t bytes = 0;
  size_t unpacked = 0;
  for (size_t column = 0; column < batch.columns().size() && batch.format().delivers_samples;
       ++column) {
    const ColumnBuffers& buffers = batch.OfColumn(column);
    const bool rare_nulls =
        buffers.levels() == 0 &&
        (buffers.depth(1).masked || (buffers.depth(0).masked && !batch.columns()[column].nullable));
    const bool is_unpacked =
        unpacked < layout_.unpacked.size() && layout_.unpacked[unpacked] == column;
    if (!is_unpacked && !rare_nulls) {
      continue;
    }
    bytes += buffers.bytes();
    std::shared_ptr<ColumnBuffers>& kept =
        is_unpacked ? piece.unpacked[unpacked++] : piece.rare_nulls[column];
    batch.SwapColumn(column, kept);
    if (rare_nulls) {
      piece.rare_nulls[column] = kept;
      had_rare_nulls_[column] = true;
    }
  }
  return bytes;
}

void Block::DropStrings() {
  for (Piece& piece : pieces_) {
    piece.strings.clear();
  }
}

void Block::Unpack(Gathering& rows, const BatchBuilder& batch) const {
  const auto is_string = [&](const RowLayout::Field& field) {
    return field.kind == RowLayout::Field::Kind::kValues &&
           batch.columns()[field.column].is_bytes();
  };
  rows.strings.resize(std::ranges::count_if(layout_.fields, is_string) * rows.picks.size());
  const std::byte** strings = rows.strings.data();
  std::vector<std::byte*> targets;
  targets.reserve(layout_.fields.size());
  for (const RowLayout::Field& field : layout_.fields) {
    using enum RowLayout::Field::Kind;
    void* const target =
        field.kind == kId  ? static_cast<void*>(rows.ids.data())
        : is_string(field) ? static_cast<void*>(std::exchange(strings, strings + rows.picks.size()))
        : field.kind == kValues ? static_cast<void*>(batch.OfColumn(field.column).values() +
                                                     rows.first_row * field.bytes)
                                : batch.OfColumn(field.column).mask(0) + rows.first_row;
    targets.push_back(static_cast<std::byte*>(target));
  }
  UnpackRecords(layout_, records_.data(), rows.picks, targets);
}

void Block::GatherUnpacked(size_t unpacked, const Gathering& rows, ColumnWriter& out) const {
  const std::span<const uint32_t> picks = rows.picks;
  const auto buffers = [&](size_t index) -> const ColumnBuffers& {
    return *PieceOf(picks[index]).unpacked[unpacked];
  };
  const uint64_t row_bytes = out.row_bytes();
  for (size_t index = 0; index < picks.size(); ++index) {
    const size_t soon = std::min(index + kRowsAhead, picks.size() - 1);
    const ColumnBuffers& coming = buffers(soon);
    if (coming.levels() == 0) {
      PrefetchStart(coming.values() + RowInPiece(picks[soon]) * row_bytes, row_bytes);
      CopyToBatch({buffers(index).values() + RowInPiece(picks[index]) * row_bytes, row_bytes},
                  out.Row(rows.first_row + index));
      continue;
    }
    const size_t later = std::min(soon + kRowsAhead, picks.size() - 1);
    __builtin_prefetch(buffers(later).offsets(0) + RowInPiece(picks[later]));
    const int64_t* items = coming.offsets(0) + RowInPiece(picks[soon]);
    if (coming.levels() > 1) {
      __builtin_prefetch(coming.offsets(1) + items[0]);
    } else {
      PrefetchStart(coming.values() + items[0] * coming.width(),
                    (items[1] - items[0]) * coming.width());
    }
    CopyItems(buffers(index), RowInPiece(picks[index]), 1, rows.first_row + index, out);
  }
}

void Block::GatherRareNulls(size_t column, const Gathering& rows, ColumnWriter& out) const {
  const uint64_t values = out.column().row_values();
  for (size_t index = 0; index < rows.picks.size(); ++index) {
    const auto& of_piece = PieceOf(rows.picks[index]).rare_nulls;
    const auto found = of_piece.find(column);
    if (found == of_piece.end()) {
      continue;
    }
    const size_t row = RowInPiece(rows.picks[index]);
    if (const uint8_t* valid = found->second->mask(0)) {
      out.BeginRows(rows.first_row + index + 1);
      out.MarkNulls(0, {valid + row, 1});
    }
    if (const uint8_t* valid = found->second->mask(1)) {
      out.MarkNullValues((rows.first_row + index) * values, {valid + row * values, values});
    }
  }
}

void Block::Gather(Gathering& rows, const BatchBuilder& batch, Pass pass) const {
  if (pass != Pass::kValues) {
    Unpack(rows, batch);
  }
  const auto write = [&](size_t column, const auto& action) {
    ColumnBuffers& buffers = batch.OfColumn(column);
    if (buffers.levels() > 0 || pass != Pass::kValues) {
      ColumnWriter out(batch.format().fields[column], buffers, 0,
                       buffers.levels() > 0 ? pass : Pass::kOnly, rows.cursors[column], *rows.log);
      action(out);
    }
  };
  std::span<const std::byte* const> strings = rows.strings;
  for (auto field = layout_.fields.begin(); !strings.empty(); ++field) {
    if (field->kind == RowLayout::Field::Kind::kValues &&
        batch.columns()[field->column].is_bytes()) {
      write(field->column, [&](ColumnWriter& out) {
        out.BeginRows(rows.first_row);
        CopyPointedStrings(strings.first(rows.picks.size()), 0, out);
      });
      strings = strings.subspan(rows.picks.size());
    }
  }
  for (size_t index = 0; index < layout_.unpacked.size(); ++index) {
    write(layout_.unpacked[index], [&](ColumnWriter& out) { GatherUnpacked(index, rows, out); });
  }
  for (size_t column = 0; pass != Pass::kValues && column < had_rare_nulls_.size(); ++column) {
    if (had_rare_nulls_[column]) {
      write(column, [&](ColumnWriter& out) { GatherRareNulls(column, rows, out); });
    }
  }
}

}  // namespace pqfeed
