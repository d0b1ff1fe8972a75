// Planning is pure, and is tested without files.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/units.h"
#include "plan/requests.h"
#include "plan/tasks.h"
#include "support/files.h"

namespace pqfeed {
namespace {

using Ranges = std::vector<ByteRange>;

TEST(Requests, AreMergedAlignedAndCut) {
  const Ranges wanted = {{90'000, 90'010}, {4, 25'004}, {25'004, 26'000}, {26'100, 27'000}, {7, 7}};
  EXPECT_EQ(PlanRequests(wanted, {.request_bytes = 16'384, .gap_bytes = 100}, 90'500),
            (Ranges{{4, 16'384}, {16'384, 27'000}, {90'000, 90'010}}));
  EXPECT_EQ(PlanRequests(wanted, {.request_bytes = 32'768, .gap_bytes = 99}, 90'500),
            (Ranges{{4, 26'000}, {26'100, 27'000}, {90'000, 90'010}}));
  EXPECT_EQ(PlanRequests(wanted, {.alignment = 4096, .request_bytes = 16'384}, 90'100),
            (Ranges{{0, 16'384}, {16'384, 28'672}, {86'016, 90'100}}));
}

TaskPlan Planned(std::vector<RowRun> runs, const std::vector<uint64_t>& fields, size_t workers,
                 bool scattered = false) {
  TaskPlan plan{std::move(runs)};
  PlanByCost(plan, {.field_bytes = fields, .scattered = scattered}, workers);
  return plan;
}

TEST(Tasks, DivideATableByFieldAndLongRowsByRow) {
  const std::vector<uint64_t> table(8, 8);
  const TaskPlan plan = Planned({{0, 0, 150'000, 0}}, table, 2);
  ASSERT_EQ(plan.tasks.size(), 2U);
  EXPECT_EQ(plan.tasks[0].fields, (Slice{0, 4}));
  EXPECT_EQ(plan.tasks[1].fields, (Slice{4, 8}));
  EXPECT_EQ(plan.tasks[0].samples + plan.tasks[1].samples, 150'000U);
  EXPECT_EQ(Planned({{0, 0, 1000, 0}}, table, 8).tasks.size(), 1U);

  EXPECT_EQ(
      Planned({{3, 45, 3, 0}, {4, 0, 3, 3}}, {2 * kMiB, 1636, 32'928}, 2).runs,
      (std::vector<RowRun>{{3, 45, 2, 0, 0}, {3, 47, 1, 2, 1}, {4, 0, 1, 3, 2}, {4, 1, 2, 4, 3}}));
}

TEST(Tasks, ReadForwardsInAShuffledBatch) {
  std::mt19937_64 random(1);
  for (const size_t rows : {3, 3000}) {
    std::vector<RowRun> runs(rows);
    for (size_t row = 0; row < rows; ++row) {
      runs[row] = {random() % 700, random() >> (row % 2 == 0 ? 30 : 62), 1, row, row};
    }
    const TaskPlan plan = Planned(runs, {8}, 1, /*scattered=*/true);
    std::ranges::stable_sort(runs, {},
                             [](const RowRun& run) { return std::pair(run.group, run.first); });
    EXPECT_EQ(plan.runs, runs);
  }
}

}  // namespace
}  // namespace pqfeed
