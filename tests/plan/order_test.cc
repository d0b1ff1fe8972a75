#include "plan/order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "support/dataset_of_files.h"

namespace pqfeed {
namespace {

using Ids = std::vector<uint64_t>;

Ids AllIds(const Order& order) {
  Ids all;
  Ids batch;
  for (uint64_t step = 0; step < order.steps(); ++step) {
    order.Ids(step, batch);
    all.insert(all.end(), batch.begin(), batch.end());
  }
  return all;
}

Ids EpochIds(const Ids& file_rows, const LoaderOptions& options, uint64_t epoch = 1) {
  const DatasetInfo dataset = DatasetOfFiles(file_rows);
  Order order(dataset, options);
  order.SetEpoch(epoch);
  return AllIds(order);
}

TEST(Order, ShufflesLikeNumpy) {
  std::vector<size_t> items(10);
  std::iota(items.begin(), items.end(), 0);
  ShuffleLikeNumpy(items, 123);
  EXPECT_EQ(items, (std::vector<size_t>{4, 0, 7, 5, 8, 3, 1, 6, 9, 2}));
}

TEST(Order, AssignsFilesAsDlioDoesInAnyEpoch) {
  const DatasetInfo dataset = DatasetOfFiles(Ids(16, 1));
  Order first(dataset, {.shuffle = Shuffle::kFiles, .rank = 0, .world_size = 2});
  Order second(dataset, {.shuffle = Shuffle::kFiles, .rank = 1, .world_size = 2});
  first.SetEpoch(2);
  second.SetEpoch(2);
  EXPECT_EQ(AllIds(first), (Ids{1, 4, 13, 5, 3, 11, 14, 10}));
  EXPECT_EQ(AllIds(second), (Ids{2, 8, 15, 12, 0, 6, 7, 9}));
  first.SetEpoch(1);
  second.SetEpoch(1);
  EXPECT_EQ(AllIds(first), (Ids{8, 13, 6, 11, 4, 0, 15, 3}));
  EXPECT_EQ(AllIds(second), (Ids{1, 12, 5, 2, 9, 14, 10, 7}));
}

TEST(Order, LeavesOutTheFilesThatDlioDoesNotAssignOnlyWhenAskedTo) {
  const auto read = [](bool dlio_order) {
    std::set<uint64_t> ids;
    for (uint64_t run = 0; run < 4 * 20; ++run) {
      const Ids own = EpochIds(Ids(7, 5),
                               {.batch_size = 2,
                                .shuffle = Shuffle::kFiles,
                                .rank = run % 4,
                                .world_size = 4,
                                .drop_last = true,
                                .dlio_order = dlio_order},
                               1 + run / 4);
      ids.insert(own.begin(), own.end());
    }
    return ids.size();
  };
  EXPECT_EQ(read(true), 4 * 4);
  EXPECT_EQ(read(false), 7 * 5);
}

TEST(Order, DropsByDefaultOnlyWhatDiffersFromEpochToEpoch) {
  const DatasetInfo dataset = DatasetOfFiles(Ids(7, 29));
  const auto dropped = [&](Shuffle shuffle, size_t ranks) {
    return Order(dataset, {.batch_size = 8, .shuffle = shuffle, .world_size = ranks})
        .dropped_samples();
  };
  using enum Shuffle;
  EXPECT_EQ((Ids{dropped(kNone, 1), dropped(kFiles, 1), dropped(kSamples, 1), dropped(kBlocks, 1)}),
            Ids(4, 0));
  EXPECT_EQ((Ids{dropped(kNone, 2), dropped(kFiles, 2), dropped(kSamples, 2), dropped(kBlocks, 2)}),
            (Ids{0, 0, 11, 11}));
}

TEST(Order, RoundsStretchesUpUnlessTheLastRankWouldRunShort) {
  EXPECT_EQ(EpochIds({11}, {.batch_size = 2, .rank = 1, .world_size = 2, .drop_last = true}),
            (Ids{6, 7, 8, 9}));
  EXPECT_EQ(EpochIds({10}, {.batch_size = 3, .rank = 2, .world_size = 3, .drop_last = true}),
            (Ids{6, 7, 8}));
}

TEST(Order, InterleavesRanksInOnePermutation) {
  const Ids line = EpochIds({2000}, {.shuffle = Shuffle::kSamples});
  const Ids own =
      EpochIds({2000}, {.batch_size = 7, .shuffle = Shuffle::kSamples, .rank = 2, .world_size = 3});
  ASSERT_EQ(own.size(), 2000 / 21 * 7);
  for (size_t i = 0; i < own.size(); ++i) {
    ASSERT_EQ(own[i], line[(i / 7 * 3 + 2) * 7 + i % 7]);
  }
}

TEST(Order, ChangesWithSeedAndEpoch) {
  const auto ids = [](uint64_t seed, uint64_t epoch, bool change) {
    return EpochIds({50}, {.shuffle = Shuffle::kSamples, .seed = seed, .seed_change_epoch = change},
                    epoch);
  };
  EXPECT_EQ((std::set{ids(0, 1, true), ids(0, 2, true), ids(1, 1, true), ids(1, 2, true)}).size(),
            4);
  EXPECT_EQ(ids(0, 1, false), ids(0, 2, false));
}

void CheckEpoch(const DatasetInfo& dataset, LoaderOptions options, uint64_t epoch) {
  Ids given;
  std::set<uint64_t> steps;
  std::set<uint64_t> dropped;
  for (options.rank = 0; options.rank < options.world_size; ++options.rank) {
    Order order(dataset, options);
    order.SetEpoch(epoch);
    const Ids ids = AllIds(order);
    given.insert(given.end(), ids.begin(), ids.end());
    steps.insert(order.steps());
    dropped.insert(order.dropped_samples());
    ASSERT_TRUE(!*options.drop_last || ids.size() == order.steps() * options.batch_size);
    for (uint64_t step = 0; step < order.steps(); ++step) {
      const uint64_t size = order.PlacesAt(step).size();
      ASSERT_LE(size, options.batch_size);
      ASSERT_TRUE(size > 0 || ids.size() < order.steps());
    }
  }
  const std::set distinct(given.begin(), given.end());
  const uint64_t rows = options.subset ? options.subset->size() : dataset.rows;
  ASSERT_TRUE(distinct.empty() || *distinct.rbegin() < dataset.rows);
  ASSERT_TRUE(
      !options.subset ||
      std::ranges::includes(std::set(options.subset->begin(), options.subset->end()), distinct));
  ASSERT_EQ(dropped, std::set{rows - distinct.size()});
  ASSERT_TRUE(!(*options.drop_last || options.even_steps) || steps.size() == 1);
  if (options.wrap_around) {
    ASSERT_EQ(steps, std::set{options.max_steps});
    ASSERT_EQ(distinct.size(), std::min(given.size(), rows));
    return;
  }
  ASSERT_EQ(distinct.size(), given.size());
  ASSERT_TRUE(*options.drop_last || options.max_steps > 0 || given.size() == rows);
}

TEST(Order, GivesEqualStepsAndNoSampleTwiceForAnyShape) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    Ids file_rows(1 + random() % 9, 1 + random() % 12);
    if (random() % 2 == 0) {
      std::generate(file_rows.begin() + 1, file_rows.end(), [&] { return random() % 20; });
    }
    LoaderOptions options{.batch_size = 1 + random() % 6,
                          .shuffle = static_cast<Shuffle>(random() % 4),
                          .seed = random(),
                          .world_size = 1 + random() % 6,
                          .drop_last = random() % 3 != 0,
                          .max_steps = random() % 3 == 0 ? random() % 12 : 0};
    options.wrap_around = options.max_steps > 0 && random() % 2 == 0;
    options.even_steps = !*options.drop_last && !options.wrap_around && random() % 2 == 0;
    options.window_bytes = 1 + random() % 200;
    if (random() % 3 == 0) {
      Ids ids(DatasetOfFiles(file_rows).rows);
      std::iota(ids.begin(), ids.end(), 0);
      std::ranges::shuffle(ids, random);
      ids.resize(1 + random() % ids.size());
      options.subset = std::make_shared<Ids>(ids);
    }
    options.dlio_order = random() % 2 == 0;
    const uint64_t rows = options.subset ? options.subset->size() : DatasetOfFiles(file_rows).rows;
    if (*options.drop_last && !options.wrap_around && !options.dlio_order &&
        rows < options.batch_size * options.world_size) {
      EXPECT_THROW(Order(DatasetOfFiles(file_rows), options), Error);
      continue;
    }
    ASSERT_NO_FATAL_FAILURE(CheckEpoch(DatasetOfFiles(file_rows), options, 1 + random() % 3))
        << "trial " << trial;
  }
}

TEST(Order, RefusesNonsense) {
  const DatasetInfo dataset = DatasetOfFiles({4});
  EXPECT_THROW(Order(dataset, {.batch_size = 0}), Error);
  EXPECT_THROW(Order(dataset, {.rank = 2, .world_size = 2}), Error);
  EXPECT_THROW(Order(dataset, {.wrap_around = true}), Error);
  EXPECT_THROW(Order(dataset, {}).SetEpoch(0), Error);
  EXPECT_THROW(Order(dataset, {.shuffle = Shuffle::kFiles}).SetEpoch(uint64_t{1} << 40), Error);
}

TEST(Permutation, HitsEveryValueOnce) {
  for (const uint64_t size : {1, 2, 1024, 1025, 2048, 2049, 10007}) {
    const Permutation permutation(size, size);
    std::vector<bool> seen(size);
    for (uint64_t i = 0; i < size; ++i) {
      seen.at(permutation[i]) = true;
    }
    EXPECT_EQ(std::ranges::count(seen, true), size);
  }
}

double ChiSquared(const std::map<Ids, int>& counts, double expected) {
  double sum = 0;
  for (const auto& [cell, count] : counts) {
    sum += (count - expected) * (count - expected) / expected;
  }
  return sum;
}

TEST(Permutation, ReachesAllOrdersOfATinyDatasetEvenly) {
  std::map<Ids, int> counts;
  for (uint64_t key = 0; key < 2400; ++key) {
    const Permutation permutation(4, key);
    ++counts[{permutation[0], permutation[1], permutation[2]}];
  }
  ASSERT_EQ(counts.size(), 24);
  EXPECT_LT(ChiSquared(counts, 100), 49.7);  // 23 degrees of freedom, p = 0.001
}

TEST(Permutation, ScattersNeighboursOverTwoBillionIds) {
  constexpr uint64_t kSize = 2'000'000'000;
  const Permutation permutation(kSize, 1);
  std::map<Ids, int> counts;
  for (uint64_t i = 0; i < 20000; i += 2) {
    ++counts[{permutation[i] / (kSize / 10), permutation[i + 1] / (kSize / 10)}];
  }
  ASSERT_EQ(counts.size(), 100);
  EXPECT_LT(ChiSquared(counts, 100), 148.2);  // 99 degrees of freedom, p = 0.001
}

TEST(Permutation, NeverChangesBecauseSavedStatesDependOnIt) {
  const LoaderOptions options{.batch_size = 4, .shuffle = Shuffle::kSamples, .max_steps = 1};
  EXPECT_EQ(EpochIds({100}, options), (Ids{3, 87, 89, 76}));
  EXPECT_EQ(EpochIds({100000}, options), (Ids{13604, 4542, 10581, 88494}));
}

}  // namespace
}  // namespace pqfeed
