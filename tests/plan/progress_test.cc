#include "plan/progress.h"

#include <gtest/gtest.h>

#include <random>

#include "support/dataset_of_files.h"

namespace pqfeed {
namespace {

class ProgressTest : public ::testing::Test {
 protected:
  std::unique_ptr<Loop> Begin(uint64_t steps = 0) {
    const auto saved = progress->to_resume();
    auto loop = std::make_unique<Loop>(
        progress, start.At(progress->next_epoch(), saved ? saved->step : 0), /*look_steps=*/1);
    while (steps-- > 0) {
      loop->Advance();
    }
    return loop;
  }
  void Load(uint64_t epoch, uint64_t step) {
    progress->Load(start.At(epoch, step).state(), start.At(epoch, step).epoch_is_over());
  }
  std::pair<uint64_t, uint64_t> Position() const {
    const auto position = progress->position();
    return position ? Place(position->epoch, position->step) : Place(progress->next_epoch(), 0);
  }
  static std::pair<uint64_t, uint64_t> Place(uint64_t epoch, uint64_t step) {
    return {epoch, step};
  }

  const DatasetInfo dataset = DatasetOfFiles({10});
  const Cursor start{Order(dataset, {})};
  const std::shared_ptr<Progress> progress = std::make_shared<Progress>();
};

TEST_F(ProgressTest, EachLoopIsANewEpochButALookIsNone) {
  Begin(10)->Finish();
  Begin(2);
  EXPECT_EQ(Position(), Place(2, 2));
  Begin(0);
  Begin(1);
  EXPECT_EQ(Position(), Place(2, 2));
  EXPECT_EQ(Begin()->cursor().epoch(), 3);
}

TEST_F(ProgressTest, ALookLeavesALoadedStateAndTheLoopAroundIt) {
  Load(4, 6);
  Begin(1);
  const auto loop = Begin(1);
  EXPECT_EQ(Position(), Place(4, 7));
  Begin(1);
  EXPECT_EQ(Position(), Place(4, 7));
  loop->Advance();
  EXPECT_EQ(Begin()->cursor().state(), start.At(5, 0).state());
}

TEST_F(ProgressTest, AStateWithNothingLeftStartsTheNextEpochUnlessItsOwnIsChosen) {
  Load(4, 10);
  EXPECT_EQ(Begin()->cursor().state(), start.At(5, 0).state());
  progress->SetEpoch(4);
  const auto loop = Begin();
  EXPECT_TRUE(loop->cursor().at_end());
  loop->Finish();
  EXPECT_EQ(progress->epoch(), 5);
}

TEST_F(ProgressTest, AChoiceIsForTheLatestLoopThatHasNotBegun) {
  const auto earlier = Begin();
  const auto latest = Begin();
  progress->SetEpoch(7);
  EXPECT_FALSE(earlier->is_outdated());
  EXPECT_TRUE(latest->is_outdated());
  const auto running = Begin(3);
  progress->SetEpoch(7);
  EXPECT_EQ(Position(), Place(7, 3));
  running->Advance();
  EXPECT_EQ(progress->next_epoch(), 8);
}

TEST(Turns, ShareEveryStepOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const Turns turns{1 + random() % 5, 1 + random() % 5};
    const uint64_t first = random() % 20;
    const uint64_t end = first + random() % 40;
    std::vector<int> taken(end);
    for (uint64_t process = 0; process < turns.processes; ++process) {
      const uint64_t own = turns.Later(first, process);
      const uint64_t count = turns.Count(own, end);
      for (uint64_t index = 0; index < count; ++index) {
        ++taken.at(turns.After(own, index));
        ASSERT_EQ(turns.ProcessOf(turns.After(own, index)), turns.ProcessOf(own));
      }
      ASSERT_GE(turns.After(own, count), end);
    }
    ASSERT_EQ(std::vector(taken.begin() + first, taken.end()), std::vector(end - first, 1));
  }
}

}  // namespace
}  // namespace pqfeed
