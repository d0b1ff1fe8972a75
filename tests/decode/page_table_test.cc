#include "decode/page_table.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace pqfeed {
namespace {

using Kind = PageTable::Need::Kind;

/// A dictionary of 50 bytes, and four pages of 100 bytes and ten entries.
class PageTableTest : public testing::Test {
 protected:
  /// Gives it the header that it asks for, and returns where that was.
  uint64_t Answer(PageTable& table, uint64_t end_row, bool in_order, uint32_t entries = 10) const {
    const PageTable::Need need = table.Next(end_row, !in_order);
    EXPECT_EQ(need.kind, Kind::kHeader);
    const bool first = need.range.begin == chunk.offset;
    table.TakeHeader(need.range.begin, {.type = first ? PageType::kDictionary : PageType::kData,
                                        .header_bytes = 10,
                                        .stored_bytes = first ? 40U : 90U,
                                        .entries = entries});
    return need.range.begin;
  }

  Chunk chunk{.offset = 4, .bytes = 450, .entries = 40, .dictionary_bytes = 50};
  RowGroup group{.rows = 40};
  Field field;
  Leaf leaf;
};

TEST_F(PageTableTest, InOrderWalksOnlyAsFarAsAsked) {
  PageTable table(chunk, group, field, leaf);
  EXPECT_EQ(table.GuessHeaders(9), std::vector<uint64_t>{54});
  EXPECT_EQ(Answer(table, 15, true), 4U);
  EXPECT_EQ(Answer(table, 15, true), 54U);
  EXPECT_EQ(table.GuessHeaders(9), (std::vector<uint64_t>{254, 354}));
  EXPECT_EQ(Answer(table, 15, true), 154U);
  EXPECT_EQ(table.Next(15, false).kind, Kind::kNothing);
  EXPECT_EQ(table.Find(14)->range, (ByteRange{154, 254}));
  EXPECT_EQ(table.dictionary(), (ByteRange{4, 54}));
}

TEST_F(PageTableTest, AtRandomChecksTheTotalsFirst) {
  PageTable table(chunk, group, field, leaf);
  for (const uint32_t entries : {5, 9, 10, 10, 10}) {
    Answer(table, 15, false, entries);
  }
  EXPECT_ERROR(table.Next(15, true), kCorrupt, "hold 39 values, but the footer says 40");
}

TEST_F(PageTableTest, ALateAnswerToAWalkLeavesTheIndexInUse) {
  chunk = {.offset = 4, .bytes = 50, .entries = 40, .index_offset = 54, .index_bytes = 10};
  PageTable table(chunk, group, field, leaf);
  const PageTable::Need walker = table.Next(1, false);
  ASSERT_EQ(walker.kind, Kind::kHeader);
  ASSERT_EQ(table.Next(1, true).kind, Kind::kIndex);
  // One page of 50 bytes at offset 4, which begins row 0.
  const std::array<uint8_t, 10> index = {0x19, 0x1c, 0x16, 8, 0x15, 100, 0x16, 0, 0, 0};
  table.TakeIndex(std::as_bytes(std::span(index)));
  ASSERT_EQ(table.Next(1, true).kind, Kind::kNothing);

  table.TakeHeader(
      walker.range.begin,
      {.type = PageType::kData, .header_bytes = 10, .stored_bytes = 40, .entries = 40});
  ASSERT_NE(table.Find(0), nullptr);
  EXPECT_EQ(table.Find(0)->range, (ByteRange{4, 54}));
}

TEST_F(PageTableTest, AListEndsOnlyWhereTheNextPageBeginsAnother) {
  leaf.nesting = {1, {1}};
  group.rows = 9;
  PageTable table(chunk, group, field, leaf);
  Answer(table, 3, true);
  for (const uint32_t continued : {0, 1}) {
    Answer(table, 3, true);
    const PageTable::Need need = table.Next(3, false);
    ASSERT_EQ(need.kind, Kind::kRows);
    table.TakeRows(need.page, {.begun = 3, .continues = continued > 0, .last_entries = 1});
  }
  EXPECT_EQ(table.Next(3, false).kind, Kind::kNothing);
  EXPECT_EQ(table.Find(2)->number, 0U);
  EXPECT_EQ(table.pages()[1].first_row, 2U);
}

}  // namespace

}  // namespace pqfeed
