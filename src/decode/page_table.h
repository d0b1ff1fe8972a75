#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "catalog/records.h"
#include "format/levels.h"
#include "format/page_header.h"

namespace pqfeed {

constexpr uint32_t kMaxPagesPerChunk = (1U << 24) - 2;

/// Where a data page lies, and which rows of its group it has all or part of.
struct PagePlace {
  uint32_t number = 0;
  /// The first row began in an earlier page.
  bool continues = false;
  /// It was taken from the page index, and its own header and levels have yet to bear that out.
  bool unconfirmed = false;
  /// With its header.
  ByteRange range;
  uint64_t first_row = 0;
  uint64_t end_row = 0;
  /// See PageStart.
  uint64_t carry = 0;
  /// Empty until it has been read.
  std::optional<PageHeader> header;
};

/// Finds a column chunk's pages, without I/O: it says what it needs next, and is then given that.
/// For one thread at a time. Throws kCorrupt or ShapeMismatch, and is then as it was before.
///
/// It takes pages from the page index, or walks from header to header. An index is only a hint:
/// once a page contradicts it, the table starts again and walks.
class PageTable {
 public:
  struct Need {
    enum class Kind { kNothing, kIndex, kHeader, kRows };
    Kind kind = Kind::kNothing;
    /// For a header, only where it begins and where it must end.
    ByteRange range;
    /// The page whose rows must be counted.
    PagePlace page;
  };

  PageTable(const Chunk& chunk, const RowGroup& group, const Field& field, const Leaf& leaf);

  /// What it lacks to place every row before `end_row`. A damaged page can shift the rows after it,
  /// so it first checks the chunk's totals, unless no page is `passed_over` unchecked on the way.
  Need Next(uint64_t end_row, bool passed_over);
  /// These three pass over an answer that someone else has given meanwhile.
  void TakeIndex(Bytes index);
  void TakeHeader(uint64_t offset, const PageHeader& header);
  void TakeRows(const PagePlace& page, const RowCount& rows);
  /// Where later headers probably are, so that they can be fetched side by side.
  std::vector<uint64_t> GuessHeaders(size_t most) const;

  /// The first page that has part of this row. Null if that is not known yet.
  const PagePlace* Find(uint64_t row) const;
  /// An offset before which no byte is needed for this row or a later one, once the dictionary and
  /// the pages that are under way have been loaded.
  uint64_t SpentBefore(uint64_t row) const;
  const std::vector<PagePlace>& pages() const { return pages_; }
  /// Empty if there is none.
  ByteRange dictionary() const { return dictionary_; }
  /// A page's rows cannot be told from its header.
  bool counts_levels() const { return row_values_ == 0; }

  bool indexed() const { return indexed_; }
  void SetHeader(uint32_t number, const PageHeader& header) { pages_[number].header = header; }
  void Confirm(uint32_t number) { pages_[number].unconfirmed = false; }
  /// Forgets the pages that the index gave.
  void DistrustIndex();
  /// Forgets all pages, which can then be found again, and hands over their memory.
  std::vector<PagePlace> Clear();

 private:
  /// How far the walk has come.
  struct Walk {
    uint64_t offset = 0;
    uint64_t entries = 0;
    uint64_t rows_begun = 0;
    uint64_t carry = 0;
  };

  void AddPage(PagePlace page, uint64_t rows, bool continues, uint64_t carry);
  uint64_t PlacedRows() const;
  bool NeedsLastHeader() const;

  const Chunk chunk_;
  const RowGroup& group_;
  const bool tensor_;
  /// Entries in each row, where the file promises that all have as many; else 0.
  const uint64_t row_values_;
  /// PageStart::carry for a page that continues a row, or what that is the remainder of.
  const uint64_t most_carry_;

  std::vector<PagePlace> pages_;
  ByteRange dictionary_;
  Walk walk_;
  /// A page whose header has been read, but whose rows have not been counted.
  std::optional<PagePlace> uncounted_;
  bool index_tried_;
  bool indexed_ = false;
  bool totals_first_ = false;
};

}  // namespace pqfeed
