#include "decode/page_table.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "format/file_structures.h"
#include "format/shape_mismatch.h"

namespace pqfeed {

PageTable::PageTable(const Chunk& chunk, const RowGroup& group, const Field& field,
                     const Leaf& leaf)
    : chunk_(chunk),
      group_(group),
      tensor_(!field.lengths.empty()),
      row_values_(DeclaredRowValues(chunk, group, field, leaf)),
      most_carry_(tensor_ ? std::max<uint64_t>(field.column.row_values(), 1)
                          : leaf.nesting.depth()),
      walk_{.offset = chunk.offset},
      index_tried_(chunk.index_bytes == 0) {}

uint64_t PageTable::PlacedRows() const {
  // The last row begun may go on in the next page.
  const bool open = counts_levels() || walk_.carry > 0;
  return walk_.rows_begun - (open && walk_.rows_begun > 0 ? 1 : 0);
}

bool PageTable::NeedsLastHeader() const {
  // Some writers number values rather than rows, which the last page's header gives away.
  return pages_.size() > 1 && chunk_.entries != group_.rows && !pages_.back().header &&
         counts_levels();
}

PageTable::Need PageTable::Next(uint64_t end_row, bool passed_over) {
  if (!index_tried_ && walk_.offset == chunk_.offset && (passed_over || counts_levels())) {
    return {Need::Kind::kIndex, {chunk_.index_offset, chunk_.index_offset + chunk_.index_bytes}};
  }
  if (indexed_) {
    return NeedsLastHeader() ? Need{Need::Kind::kHeader, pages_.back().range} : Need{};
  }
  if (walk_.entries == chunk_.entries) {
    if (!counts_levels() && walk_.carry != 0) {
      throw ShapeMismatch(group_.first_row + walk_.rows_begun - 1);
    }
    if (walk_.rows_begun != group_.rows) {
      Corrupt("the pages hold ", walk_.rows_begun, " rows, but the footer says ", group_.rows);
    }
    return {};
  }
  // Nothing comes before the first page.
  passed_over = passed_over && (pages_.empty() || end_row > pages_[0].end_row);
  if (!passed_over && !totals_first_ && end_row <= PlacedRows() && end_row < group_.rows) {
    return {};
  }
  if (uncounted_) {
    return {Need::Kind::kRows, uncounted_->range, *uncounted_};
  }
  if (walk_.offset == chunk_.end()) {
    Corrupt("the pages hold ", walk_.entries, " values, but the footer says ", chunk_.entries);
  }
  return {Need::Kind::kHeader, {walk_.offset, chunk_.end()}};
}

void PageTable::TakeIndex(Bytes index) {
  if (std::exchange(index_tried_, true) || walk_.offset != chunk_.offset || uncounted_) {
    return;
  }
  std::vector<PageLocation> locations;
  try {
    locations = ParseOffsetIndex(index, chunk_.offset, chunk_.end(), group_.rows);
  } catch (const Error&) {
    return;  // the pages may be sound all the same
  }
  const auto leave_gap = [](const PageLocation& one, const PageLocation& next) {
    return one.offset + one.bytes != next.offset;
  };
  if (locations.empty() || locations.size() > kMaxPagesPerChunk ||
      std::ranges::adjacent_find(locations, leave_gap) != locations.end() ||
      locations.back().offset + locations.back().bytes != chunk_.end()) {
    return;
  }
  pages_.reserve(locations.size());
  for (const PageLocation& at : locations) {
    if (!pages_.empty()) {
      pages_.back().end_row = at.first_row;
    }
    pages_.push_back({.number = static_cast<uint32_t>(pages_.size()),
                      .unconfirmed = true,
                      .range = {at.offset, at.offset + at.bytes},
                      .first_row = at.first_row,
                      .end_row = group_.rows});
  }
  dictionary_ = {chunk_.offset, locations.front().offset};
  indexed_ = true;
}

void PageTable::DistrustIndex() {
  pages_.clear();
  dictionary_ = {};
  indexed_ = false;
  totals_first_ = true;
}

std::vector<PagePlace> PageTable::Clear() {
  dictionary_ = {};
  walk_ = {.offset = chunk_.offset};
  uncounted_.reset();
  index_tried_ = index_tried_ && !std::exchange(indexed_, false);  // a wrong one stays forgotten
  return std::exchange(pages_, {});
}

void PageTable::TakeHeader(uint64_t offset, const PageHeader& header) {
  if (indexed_) {
    PagePlace& last = pages_.back();
    // Any other answer is a late one, and someone may be using the pages by now.
    if (NeedsLastHeader() && offset == last.range.begin) {
      last.header = header;
      if (last.first_row + header.entries == chunk_.entries ||
          header.total_bytes() != last.range.size()) {
        DistrustIndex();
      }
    }
    return;
  }
  if (offset != walk_.offset || uncounted_) {
    return;
  }
  const ByteRange range{offset, offset + header.total_bytes()};
  if (range.end > chunk_.end()) {
    Corrupt("damaged page header: a page of ", range.size(), " bytes does not fit in the chunk");
  }
  if (!header.is_data() || header.entries == 0) {
    if (header.type != PageType::kDictionary) {
      totals_first_ = true;  // it may be a data page whose header is damaged
    } else if (offset == chunk_.offset) {
      dictionary_ = range;
    } else {
      Corrupt("a dictionary page stands in the middle of the chunk");
    }
    walk_.offset = range.end;
    return;
  }
  if (pages_.size() >= kMaxPagesPerChunk) {
    Fail(ErrorKind::kUnsupported, "the chunk has more than the limit of ", kMaxPagesPerChunk,
         " pages");
  }
  if (header.entries > chunk_.entries - walk_.entries) {
    Corrupt("the pages hold more than the ", chunk_.entries, " values that the footer says");
  }
  const PagePlace page{.number = static_cast<uint32_t>(pages_.size()),
                       .range = range,
                       .first_row = walk_.rows_begun,
                       .end_row = group_.rows,
                       .carry = walk_.carry,
                       .header = header};
  if (counts_levels()) {
    uncounted_ = page;
  } else {
    const uint64_t values = walk_.carry + header.entries;
    AddPage(page, CeilDiv(values, row_values_), walk_.carry > 0, values % row_values_);
  }
}

void PageTable::TakeRows(const PagePlace& page, const RowCount& rows) {
  if (!uncounted_ || uncounted_->range != page.range) {
    return;
  }
  if (rows.continues && pages_.empty()) {
    Corrupt("a value continues a list that has not begun");
  }
  PagePlace placed = *uncounted_;
  placed.carry = rows.continues ? placed.carry : 0;
  const uint64_t last_values = rows.last_entries + (rows.begun == 0 ? placed.carry : 0);
  AddPage(placed, uint64_t{rows.begun} + (rows.continues ? 1 : 0), rows.continues,
          tensor_ ? last_values % most_carry_ : most_carry_);
  uncounted_.reset();
  // Some writers count a version 2 page's rows wrongly, so only the totals can tell damage.
  totals_first_ |= page.header->type == PageType::kDataV2 && page.header->rows != rows.begun;
}

void PageTable::AddPage(PagePlace page, uint64_t rows, bool continues, uint64_t carry) {
  page.continues = continues;
  page.first_row -= continues ? 1 : 0;
  page.end_row = page.first_row + rows;
  if (page.end_row > group_.rows) {
    Corrupt("the pages hold more rows than the footer says");
  }
  pages_.push_back(page);
  walk_ = {page.range.end, walk_.entries + page.header->entries, page.end_row, carry};
}

std::vector<uint64_t> PageTable::GuessHeaders(size_t most) const {
  std::vector<uint64_t> offsets;
  if (walk_.offset == chunk_.offset && chunk_.dictionary_bytes > 0) {
    offsets.push_back(chunk_.offset + chunk_.dictionary_bytes);
  }
  if (indexed_ || pages_.empty()) {
    return offsets;
  }
  const uint64_t step = pages_.back().range.size();
  const bool repeats = pages_.size() > 1 && pages_[pages_.size() - 2].range.size() == step;
  if (repeats || (chunk_.end() - walk_.offset) % step == 0) {
    for (uint64_t at = walk_.offset + step; at < chunk_.end() && offsets.size() < most;
         at += step) {
      offsets.push_back(at);
    }
  }
  return offsets;
}

uint64_t PageTable::SpentBefore(uint64_t row) const {
  const PagePlace* page = Find(row);
  if (page == nullptr) {
    return row == 0 ? chunk_.offset : walk_.offset;
  }
  if (row <= page->first_row + (page->continues ? 1 : 0)) {
    return row == 0 ? chunk_.offset : page->range.begin;
  }
  // A huge page of tensors is read bit by bit. Its levels come first, and partial rows are skipped.
  return page->range.begin + (counts_levels() || !tensor_
                                  ? 0
                                  : Share(page->range.size(), row - page->first_row - 1,
                                          page->end_row - page->first_row));
}

const PagePlace* PageTable::Find(uint64_t row) const {
  const auto found = std::ranges::upper_bound(pages_, row, {}, &PagePlace::end_row);
  return found == pages_.end() ? nullptr : &*found;
}

}  // namespace pqfeed
