#include <gtest/gtest.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <set>

#include "engine/demand.h"
#include "engine/fake_reader.h"
#include "plan/order.h"
#include "pqfeed/loader.h"

namespace pqfeed {
namespace {

using Ids = std::vector<uint64_t>;
using Batches = std::vector<Ids>;

/// With the id, a row of this takes 16 bytes of the window.
std::shared_ptr<FakeReader> OneNumberReader(const Ids& group_rows) {
  return std::make_shared<FakeReader>(group_rows, std::vector<Column>{{.dtype = DType::kInt64}});
}

LoaderOptions BlocksOf(size_t batch_size, uint64_t window_rows) {
  return {.batch_size = batch_size,
          .shuffle = Shuffle::kBlocks,
          .drop_last = false,
          .workers = 3,
          .window_bytes = window_rows * 16};
}

Batches CheckedBatches(Loader& loader, const FakeReader& reader) {
  Batches batches;
  while (const auto batch = loader.Next()) {
    batches.emplace_back(batch->ids().begin(), batch->ids().end());
    for (size_t column = 0; column < batch->columns().size(); ++column) {
      EXPECT_TRUE(SyntheticColumn(batch->column(column)) == reader.Expected(column, batch->ids()))
          << batch->columns()[column].TypeName() << " in batch " << batches.size();
    }
  }
  return batches;
}

Batches MixedEpoch(const std::shared_ptr<FakeReader>& reader, const LoaderOptions& options,
                   uint64_t epoch = 1, uint64_t first_step = 0) {
  Loader loader(reader, options);
  loader.StartEpoch(epoch, first_step);
  return CheckedBatches(loader, *reader);
}

Ids SortedIds(const Batches& batches) {
  Ids all;
  for (const Ids& batch : batches) {
    all.insert(all.end(), batch.begin(), batch.end());
  }
  std::ranges::sort(all);
  return all;
}

Ids IdsBelow(uint64_t end) {
  Ids ids(end);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

Column RandomColumn(std::mt19937& random, bool scalar) {
  Column column{.dtype = static_cast<DType>(random() % (scalar ? 12 : 14)),
                .nullable = random() % 3 == 0};
  if (const auto kind = random() % 3; !scalar && kind == 0) {
    column.ragged_depth = 1 + static_cast<int>(random() % 3);
  } else if (!scalar && kind == 1 && !column.is_bytes()) {
    column.shape = {static_cast<int64_t>(random() % 4), random() % 2 == 0 ? 1 : 37};
  }
  return column;
}

TEST(BlockShuffle, DeliversEveryKindOfColumnRightly) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const bool scalars = trial % 2 == 0;
    std::vector<Column> columns(1 + random() % (scalars ? 50 : 8));
    std::ranges::generate(columns, [&] { return RandomColumn(random, scalars); });
    const auto reader = std::make_shared<FakeReader>(Ids{100, 0, 7, 1 + random() % 300}, columns);
    reader->free_bytes = trial % 3 << 20;
    reader->rare_nulls = random() % 2 == 0;
    const LoaderOptions options = BlocksOf(1 + random() % 150, uint64_t{16} << random() % 12);
    EXPECT_EQ(SortedIds(MixedEpoch(reader, options)), IdsBelow(reader->info.rows));
  }
}

TEST(BlockShuffle, SharesALargeBatchBetweenThreads) {
  const auto reader =
      std::make_shared<FakeReader>(Ids{300, 300}, std::vector<Column>{{.dtype = DType::kInt8},
                                                                      {.shape = {100}},
                                                                      {.dtype = DType::kString},
                                                                      {.ragged_depth = 2}});
  reader->info.sample_bytes = 1 << 20;
  EXPECT_EQ(SortedIds(MixedEpoch(reader, BlocksOf(101, 1 << 24))), IdsBelow(600));
}

TEST(BlockShuffle, KeepsTheLoadersGuaranteesForAnyShape) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 150 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    Ids groups(1 + random() % 6);
    std::ranges::generate(groups, [&] { return 1 + random() % 30; });
    const auto reader = OneNumberReader(groups);
    LoaderOptions options = BlocksOf(1 + random() % 7, 1 + random() % 40);
    options.world_size = 1 + random() % 3;
    options.drop_last = random() % 2 == 0;
    options.even_steps = random() % 3 == 0;
    if (!options.even_steps && random() % 4 == 0) {
      options.wrap_around = true;
      options.max_steps = 1 + random() % 30;
    }
    if (random() % 3 == 0) {
      Ids ids(1 + random() % 50);
      std::ranges::generate(ids, [&] { return random() % reader->info.rows; });
      options.subset = std::make_shared<Ids>(ids);
    }
    options.rank = random() % options.world_size;
    options.dlio_order = true;  // which allows an epoch without steps
    const Batches whole = MixedEpoch(reader, options, 2);

    // The mixing keeps the sizes of the order's steps, and its samples.
    Order order(reader->info, options);
    order.SetEpoch(2);
    Batches read(order.steps());
    ASSERT_EQ(whole.size(), read.size());
    for (size_t step = 0; step < read.size(); ++step) {
      order.Ids(step, read[step]);
      EXPECT_EQ(whole[step].size(), read[step].size());
    }
    if (!options.wrap_around || order.steps() == order.uncapped_steps()) {
      EXPECT_EQ(SortedIds(whole), SortedIds(read));
    }

    options.workers = 1 + random() % 6;
    options.prefetch = random() % 12;
    reader->window_room = random() % 2 == 0 ? 0 : UINT64_MAX;
    reader->free_bytes = trial % 2 << 30;
    const size_t first = random() % (whole.size() + 1);
    size_t end = whole.size();
    if (!options.wrap_around && random() % 2 == 0) {
      options.max_steps = 1 + random() % 10;
      end = std::min<size_t>(end, options.max_steps);
    }
    Batches expected;
    for (size_t step = first; step < end; ++step) {
      expected.push_back(whole[step]);
    }
    EXPECT_EQ(MixedEpoch(reader, options, 2, first), expected);
  }
}

TEST(BlockShuffle, ProcessesThatShareARankReadEachSampleOnceBetweenThem) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const auto reader = OneNumberReader(Ids(1 + random() % 6, 1 + random() % 40));
    std::atomic<uint64_t> fetched = 0;
    reader->on_fetch = [&](uint64_t) { ++fetched; };
    LoaderOptions options = BlocksOf(1 + random() % 5, 1 + random() % 60);
    const Batches alone = MixedEpoch(reader, options);
    const LoaderState midway = Loader(reader, options).StateAt(1, 1 + random() % alone.size());
    const Turns turns{options.stride = 2 + random() % 3, options.turn_steps = 1 + random() % 3};
    // Each process's batches, put back in the order of their steps.
    const auto together = [&](uint64_t first, const std::function<void(Loader&, uint64_t)>& start) {
      Batches all(alone.size());
      for (uint64_t process = 0; process < turns.processes; ++process) {
        Loader loader(reader, options);
        uint64_t step = turns.Later(first, process);
        start(loader, step);
        for (const Ids& batch : CheckedBatches(loader, *reader)) {
          all.at(std::exchange(step, turns.After(step, 1))) = batch;
        }
      }
      return Batches(all.begin() + first, all.end());
    };
    const auto at_step = [](Loader& loader, uint64_t step) { loader.StartEpoch(1, step); };
    fetched = 0;
    const Batches shared = together(0, at_step);
    EXPECT_EQ(SortedIds(shared), IdsBelow(reader->info.rows));
    EXPECT_EQ(fetched, reader->info.rows);
    EXPECT_EQ(shared.back().size(), alone.back().size());
    EXPECT_EQ(together(midway.step, at_step), Batches(shared.begin() + midway.step, shared.end()));

    // An epoch that one process began keeps its order.
    const Batches rest = together(midway.step, [&](Loader& loader, uint64_t step) {
      LoaderState own = midway;
      own.step = step;
      loader.Resume(own);
    });
    EXPECT_EQ(rest, Batches(alone.begin() + midway.step, alone.end()));
  }
}

TEST(BlockShuffle, ReadsEachSampleOnceAndResumesAtItsWindow) {
  const auto reader = OneNumberReader(Ids(20, 50));
  std::mutex mutex;
  Ids fetched;
  reader->on_fetch = [&](uint64_t id) {
    const std::lock_guard lock(mutex);
    fetched.push_back(id);
  };
  uint64_t announced = 0;
  reader->on_read_ahead = [&](const auto& next) {
    std::vector<IdRange> ids;
    while (next(ids)) {
    }
    for (const IdRange& stretch : ids) {
      announced += stretch.size();
    }
    return nullptr;
  };
  Loader loader(reader, BlocksOf(10, 200));
  loader.StartEpoch(1);
  const Batches whole = CheckedBatches(loader, *reader);
  EXPECT_EQ(SortedIds({fetched}), IdsBelow(1000));
  EXPECT_EQ(announced, 1000);

  fetched.clear();
  loader.Resume(loader.StateAt(1, 67));
  EXPECT_EQ(CheckedBatches(loader, *reader), Batches(whole.begin() + 67, whole.end()));
  EXPECT_EQ(fetched.size(), 400);
}

TEST(BlockShuffle, CutsRowGroupsOnlyWhereThatIsCheapOrNeeded) {
  const auto block_rows = [](uint64_t window_rows, uint64_t page_rows) {
    const auto reader = OneNumberReader(Ids(100, 10'000));
    reader->info.page_bytes = page_rows * FakeReader::kSampleBytes;
    return Loader(reader, BlocksOf(1, window_rows)).state().block_rows;
  };
  EXPECT_GE(block_rows(100'000, 10'000), 10'000);
  EXPECT_EQ(block_rows(100'000, 100), 800);
  EXPECT_EQ(block_rows(1000, 10'000), 500);
  EXPECT_EQ(
      ChooseBlockSizes(OneNumberReader({1ULL << 40})->info, 1ULL << 40, BlocksOf(1, 1)).block_rows,
      1 << 20);
}

TEST(BlockShuffle, EveryBatchDrawsOnTheWholeDataset) {
  const auto reader = OneNumberReader(Ids(160, 50));
  reader->info.page_bytes = 50 * FakeReader::kSampleBytes;
  std::set<Ids> first_batches;
  for (uint64_t epoch = 1; epoch <= 3; ++epoch) {
    const Batches batches = MixedEpoch(reader, BlocksOf(200, 800), epoch);
    first_batches.insert(batches[0]);
    for (const Ids& batch : batches) {
      std::set<uint64_t> quarters;
      size_t neighbours_of_one_block = 0;
      for (size_t row = 1; row < batch.size(); ++row) {
        quarters.insert(batch[row] / 2000);
        neighbours_of_one_block += batch[row] / 50 == batch[row - 1] / 50 ? 1 : 0;
      }
      EXPECT_EQ(quarters.size(), 4);
      EXPECT_LT(neighbours_of_one_block, 35);  // 12 are expected among 16 blocks
    }
  }
  EXPECT_EQ(first_batches.size(), 3);
}

TEST(BlockShuffle, MemoryFollowsTheWindowAndTheBudget) {
  const LoaderOptions options = BlocksOf(10, 1'000'000);
  const auto admitted = [&](uint64_t groups, uint64_t limit) {
    const auto reader = OneNumberReader(Ids(groups, 1'000'000));
    reader->window_room = limit;
    const Loader loader(reader, options);
    const uint64_t bytes = reader->admitted.lock()->window_bytes;
    EXPECT_LE(bytes, DemandOf(*reader, options).window_bytes);
    return static_cast<double>(bytes) / static_cast<double>(options.window_bytes);
  };
  // The reader overstates its rows by half.
  EXPECT_NEAR(admitted(10, 1 << 30), 3, 0.2);
  EXPECT_EQ(admitted(200, 1 << 30), admitted(10, 1 << 30));
  EXPECT_NEAR(admitted(10, options.window_bytes * 2), 1.5, 0.2);
}

TEST(BlockShuffle, DeliversEarlierWindowsAndThenThrowsWhatReadingThrew) {
  const auto reader = OneNumberReader(Ids(10, 40));
  const Batches whole = MixedEpoch(reader, BlocksOf(10, 100));
  std::atomic<bool> broken = true;
  reader->on_fetch = [&](uint64_t id) {
    if (broken && id == whole[25][0]) {
      Fail(ErrorKind::kIo, "no disk");
    }
  };
  Loader loader(reader, BlocksOf(10, 100));
  loader.StartEpoch(1);
  EXPECT_THROW(CheckedBatches(loader, *reader), Error);
  EXPECT_THROW(loader.Next(), Error);
  EXPECT_EQ(loader.state().step, 20);
  broken = false;
  loader.Resume(loader.state());
  EXPECT_EQ(CheckedBatches(loader, *reader), Batches(whole.begin() + 20, whole.end()));
}

TEST(BlockShuffle, AKeptColumnOutlivesRefillsAndTheLoader) {
  const auto reader = OneNumberReader({100});
  std::shared_ptr<const void> kept;
  ColumnView view;
  Ids ids;
  {
    Loader loader(reader, BlocksOf(5, 20));
    loader.StartEpoch(1);
    auto batch = loader.Next();
    kept = batch->Keep(0);
    view = batch->column(0);
    ids.assign(batch->ids().begin(), batch->ids().end());
    EXPECT_EQ(batch->RowBytes(0, 2).data(), view.values.data() + 16);
    batch.reset();
    CheckedBatches(loader, *reader);
  }
  EXPECT_TRUE(SyntheticColumn(view) == reader->Expected(0, ids));
}

TEST(BlockShuffle, RefusesAnotherWindow) {
  const auto reader = OneNumberReader(Ids(10, 40));
  const LoaderState state = Loader(reader, BlocksOf(10, 100)).state();
  EXPECT_THROW(Loader(reader, BlocksOf(10, 200)).Resume(state), Error);
  EXPECT_THROW(Loader(reader, BlocksOf(10, 0)), Error);
}

TEST(BlockShuffle, NeverChangesBecauseSavedStatesDependOnIt) {
  EXPECT_EQ(MixedEpoch(OneNumberReader(Ids(10, 1000)), BlocksOf(4, 3000), 1, 2499)[0],
            (Ids{6096, 4695, 4970, 2146}));
}

TEST(SpreadOrder, PutsEveryItemAnywhereAlike) {
  constexpr size_t kItems = 7;
  constexpr int kOrders = 7000;
  std::vector<int> times_first(kItems);
  for (uint64_t key = 0; key < kOrders; ++key) {
    const std::vector<size_t> order = SpreadOrder(kItems, MixBits(key));
    ASSERT_EQ(std::set(order.begin(), order.end()).size(), kItems);
    ++times_first[order[0]];
  }
  for (const int times : times_first) {
    EXPECT_NEAR(times, 1000, 150);
  }
}

TEST(TablePermutation, HitsEveryValueOnceAndScattersNeighbours) {
  for (const uint32_t size : {1, 2, 3, 10, 1024, 1025, 20011}) {
    std::vector<uint32_t> values(size);
    TablePermutation(size, size).Fill(0, values);
    EXPECT_EQ(SortedIds({Ids(values.begin(), values.end())}), IdsBelow(size));
  }
  std::vector<uint32_t> values(20000);
  TablePermutation(2'000'000, 1).Fill(12345, values);
  std::vector<double> pairs(100);
  for (size_t i = 0; i < values.size(); i += 2) {
    ++pairs[values[i] / 200'000 * 10 + values[i + 1] / 200'000];
  }
  double chi_squared = 0;
  for (const double count : pairs) {
    chi_squared += (count - 100) * (count - 100) / 100;
  }
  EXPECT_LT(chi_squared, 148.2);  // 99 degrees of freedom, p = 0.001
}

}  // namespace
}  // namespace pqfeed
