#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "batch/column_writer.h"
#include "plan/row_layout.h"

namespace pqfeed {

/// Writes rows [first, first + count) of a variable column as the rows from `batch_row` on. Strings
/// that `from` points at are copied.
void CopyItems(const ColumnBuffers& from, uint64_t first, uint64_t count, size_t batch_row,
               ColumnWriter& out);

/// Decoded rows that many batches draw on. They are stored in pieces of one length, of which
/// several may be stored at once. Once all are, any number of threads may gather.
class Block {
 public:
  /// The format is that of the pieces. `piece_rows` is a power of two.
  Block(const BatchFormat& format, size_t rows, size_t piece_rows);

  static RowLayout LayoutOf(const BatchFormat& format);
  /// What it takes before any piece is stored.
  static uint64_t BytesFor(const BatchFormat& format, size_t rows);

  /// Takes columns out of the batch, and leaves those that this piece had before in their place.
  /// Returns the bytes of the columns that it keeps.
  uint64_t Store(size_t piece, BatchBuilder& batch,
                 std::vector<std::shared_ptr<const void>> strings);
  /// Lets go of the memory that its strings lie in.
  void DropStrings();

  /// One thread's share of a batch.
  struct Gathering {
    std::span<const uint32_t> picks;
    size_t first_row = 0;
    std::span<uint64_t> ids;
    /// By column, for these rows.
    std::vector<Cursors> cursors;
    TaskLog* log = nullptr;
    /// The strings that the records point at, from one pass to the next.
    std::vector<const std::byte*> strings;
  };
  /// The batch's format is BatchFormat::Gathered. The first pass writes all but the items of
  /// variable columns.
  void Gather(Gathering& rows, const BatchBuilder& batch, Pass pass) const;

 private:
  struct Piece {
    /// As in RowLayout::unpacked.
    std::vector<std::shared_ptr<ColumnBuffers>> unpacked;
    /// Packed columns with nulls that their type does not foresee, and that so have no room in the
    /// records.
    std::map<size_t, std::shared_ptr<ColumnBuffers>> rare_nulls;
    std::vector<std::shared_ptr<const void>> strings;
  };

  const Piece& PieceOf(uint32_t row) const { return pieces_[row >> piece_bits_]; }
  uint32_t RowInPiece(uint32_t row) const { return row & ((uint32_t{1} << piece_bits_) - 1); }
  void Unpack(Gathering& rows, const BatchBuilder& batch) const;
  void GatherUnpacked(size_t unpacked, const Gathering& rows, ColumnWriter& out) const;
  void GatherRareNulls(size_t column, const Gathering& rows, ColumnWriter& out) const;

  const RowLayout layout_;
  const int piece_bits_;
  Buffer records_;
  std::vector<Piece> pieces_;
  std::vector<std::atomic<bool>> had_rare_nulls_;
};

}  // namespace pqfeed
