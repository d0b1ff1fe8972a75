#include "run/step_range.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace pqfeed {
namespace {

TEST(StepRange, LiesInTheEpochAndWastesUnderABatchOfItsRowGroups) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 3000; ++round) {
    const Workload workload{.batch_size = 1 + random() % 50};
    DatasetInfo dataset{.max_group_rows = 1 + random() % 900};
    for (uint64_t groups = 1 + random() % 40; groups > 0; --groups) {
      dataset.group_ends.push_back(dataset.rows += dataset.max_group_rows);
    }
    dataset.files = {{.bytes = 1, .rows = dataset.rows}};
    const uint64_t epoch_steps = dataset.rows / workload.batch_size;
    const uint64_t wanted = 1 + random() % 60;
    const StepRange range =
        ChooseSteps(ReaderKind::kPersistent, workload, dataset, 0, epoch_steps, wanted, random());
    ASSERT_LE(range.end, epoch_steps);
    ASSERT_GE(range.size(), std::min(wanted, epoch_steps));
    ASSERT_LT(range.first * workload.batch_size % dataset.max_group_rows, workload.batch_size);
    if (range.size() > wanted && range.size() < epoch_steps) {
      ASSERT_LT((dataset.rows - range.end * workload.batch_size) % dataset.max_group_rows,
                workload.batch_size);
    }
  }
}

TEST(StepRange, StartsWhereTheBytesAre) {
  const DatasetInfo dataset{
      .files = {{.bytes = 1, .rows = 20}, {.bytes = 1'000'000, .first_id = 20, .rows = 20}},
      .rows = 40,
      .max_group_rows = 10,
      .group_ends = {10, 20, 30, 40}};
  std::set<uint64_t> starts;
  for (uint64_t random = 0; random < 40; ++random) {
    starts.insert(ChooseSteps(ReaderKind::kPaged, {}, dataset, 0, 40, 5, random).first);
  }
  EXPECT_EQ(starts, (std::set<uint64_t>{20, 30}));
}

}  // namespace
}  // namespace pqfeed
