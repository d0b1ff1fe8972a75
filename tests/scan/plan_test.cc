// Planning is pure, and is tested without files.

#include "scan/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/units.h"
#include "scan/page_table.h"
#include "support/files.h"

namespace pqfeed {
namespace {

using Ranges = std::vector<ByteRange>;
using Kind = PageTable::Need::Kind;

TEST(Requests, AreMergedAlignedAndCut) {
  const Ranges wanted = {{90'000, 90'010}, {4, 25'004}, {25'004, 26'000}, {26'100, 27'000}, {7, 7}};
  EXPECT_EQ(PlanRequests(wanted, {.request_bytes = 16'384, .gap_bytes = 100}, 90'500),
            (Ranges{{4, 16'384}, {16'384, 27'000}, {90'000, 90'010}}));
  EXPECT_EQ(PlanRequests(wanted, {.request_bytes = 32'768, .gap_bytes = 99}, 90'500),
            (Ranges{{4, 26'000}, {26'100, 27'000}, {90'000, 90'010}}));
  EXPECT_EQ(PlanRequests(wanted, {.alignment = 4096, .request_bytes = 16'384}, 90'100),
            (Ranges{{0, 16'384}, {16'384, 28'672}, {86'016, 90'100}}));
}

/// Each task's first run, last run, first field and last field.
std::vector<std::array<size_t, 4>> Shape(const BatchPlan& plan) {
  std::vector<std::array<size_t, 4>> tasks;
  size_t rows = 0;
  for (size_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    tasks.push_back({task.runs.begin, task.runs.end, task.fields.begin, task.fields.end});
    EXPECT_EQ(plan.slices[index].begin, std::exchange(rows, plan.slices[index].end));
  }
  return tasks;
}

TEST(Tasks, DivideATableByFieldAndLongRowsByRow) {
  const std::vector<FieldCost> table(8, {8});
  EXPECT_EQ(Shape(PlanByCost({{0, 0, 200'000, 0}}, table, Access::kSequential, 2, {})),
            (std::vector<std::array<size_t, 4>>{{0, 1, 0, 4}, {0, 1, 4, 8}}));
  EXPECT_EQ(PlanByCost({{0, 0, 1000, 0}}, table, Access::kSequential, 8, {}).tasks.size(), 1U);

  const std::vector<FieldCost> flux = {{2 * kMiB}, {1636}, {32'928}};
  const std::vector<RowRun> runs = {{3, 44, 4, 0}, {4, 0, 2, 4}};
  EXPECT_EQ(PlanByCost(runs, flux, Access::kSequential, 2, {}).runs,
            (std::vector<RowRun>{{3, 44, 3, 0}, {3, 47, 1, 3}, {4, 0, 2, 4}}));
  const StorageCosts direct{.request_bytes = 4 * kMiB, .cached = false};
  EXPECT_EQ(Shape(PlanByCost(runs, flux, Access::kSequential, 1, direct)).size(), 3U);
}

TEST(Tasks, LeaveRowsTogetherWhereJoiningThemWouldDoubleTheWork) {
  const auto parts = [](const std::vector<FieldCost>& fields, Access access, bool cached = true) {
    const StorageCosts costs{.request_bytes = 4 * kMiB, .cached = cached};
    return PlanByCost({{0, 0, 128, 0}}, fields, access, 4, costs).tasks.back().part + 1;
  };
  const FieldCost image{.bytes = 128 * kKiB, .joining_doubles = true};
  EXPECT_EQ(parts({image, {8}}, Access::kSequential), 1U);
  EXPECT_EQ(parts({{image.bytes}, {8}}, Access::kSequential), 4U);
  EXPECT_EQ(parts({image, {2 * kMiB}}, Access::kSequential), 4U);
  EXPECT_EQ(parts({image, {8}}, Access::kRandom), 4U);
  EXPECT_EQ(parts({image, {8}}, Access::kSequential, /*cached=*/false), 4U);
}

TEST(Tasks, ReadForwardsUnderAShuffle) {
  const std::vector<FieldCost> fields = {{8}};
  EXPECT_EQ(
      PlanByCost({{1, 5, 1, 0}, {0, 9, 1, 1}, {1, 2, 1, 2}}, fields, Access::kRandom, 1, {}).runs,
      (std::vector<RowRun>{{0, 9, 1, 1}, {1, 2, 1, 2}, {1, 5, 1, 0}}));
}

TEST(Tasks, ReadForwardsInALargeShuffledBatch) {
  std::mt19937_64 random(1);
  std::vector<RowRun> runs(3000);
  for (size_t row = 0; row < runs.size(); ++row) {
    runs[row] = {random() % 700, random() >> (row % 2 == 0 ? 30 : 62), 1, row};
  }
  const std::vector<FieldCost> fields = {{8}};
  const BatchPlan plan = PlanByCost(runs, fields, Access::kRandom, 1, {});
  std::ranges::stable_sort(runs, {},
                           [](const RowRun& run) { return std::pair(run.group, run.first); });
  EXPECT_EQ(plan.runs, runs);
}

/// A dictionary of 50 bytes, and four pages of 100 bytes and ten entries.
class PageTableTest : public testing::Test {
 protected:
  /// Gives it the header that it asks for, and returns where that was.
  uint64_t Answer(PageTable& table, uint64_t end_row, bool in_order, uint32_t entries = 10) const {
    const PageTable::Need need = table.Next(end_row, in_order);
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
  EXPECT_EQ(table.Next(15, true).kind, Kind::kNothing);
  EXPECT_EQ(table.Find(14)->range, (ByteRange{154, 254}));
  EXPECT_EQ(table.dictionary(), (ByteRange{4, 54}));
}

TEST_F(PageTableTest, AtRandomChecksTheTotalsFirst) {
  PageTable table(chunk, group, field, leaf);
  for (const uint32_t entries : {5, 9, 10, 10, 10}) {
    Answer(table, 1, false, entries);
  }
  EXPECT_ERROR(table.Next(1, false), kCorrupt, "hold 39 values, but the footer says 40");
}

TEST_F(PageTableTest, ALateAnswerToAWalkLeavesTheIndexInUse) {
  chunk = {.offset = 4, .bytes = 50, .entries = 40, .index_offset = 54, .index_bytes = 10};
  PageTable table(chunk, group, field, leaf);
  const PageTable::Need walker = table.Next(1, true);
  ASSERT_EQ(walker.kind, Kind::kHeader);
  ASSERT_EQ(table.Next(1, false).kind, Kind::kIndex);
  // One page of 50 bytes at offset 4, which begins row 0.
  const std::array<uint8_t, 10> index = {0x19, 0x1c, 0x16, 8, 0x15, 100, 0x16, 0, 0, 0};
  table.TakeIndex(std::as_bytes(std::span(index)));
  ASSERT_EQ(table.Next(1, false).kind, Kind::kNothing);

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
    const PageTable::Need need = table.Next(3, true);
    ASSERT_EQ(need.kind, Kind::kLevels);
    table.TakeLevels(need.page, {.rows = 3, .continued = continued, .carry = 1});
  }
  EXPECT_EQ(table.Next(3, true).kind, Kind::kNothing);
  EXPECT_EQ(table.Find(2)->number, 0U);
  EXPECT_EQ(table.pages()[1].first_row, 2U);
}

}  // namespace
}  // namespace pqfeed
