#include "pqfeed/loader.h"

#include <gtest/gtest.h>

#include <latch>
#include <numeric>
#include <semaphore>
#include <thread>

#include "base/cancel.h"
#include "loader/fake_reader.h"

namespace pqfeed {
namespace {

using Ids = std::vector<uint64_t>;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""h;

Ids Values(const std::shared_ptr<const Batch>& batch) {
  const auto& fake = static_cast<const FakeBatch&>(*batch);
  EXPECT_TRUE(fake.finished);
  EXPECT_FALSE(fake.in_budget);
  return fake.values;
}

Ids Drain(Loader& loader) {
  Ids all;
  while (const auto batch = loader.Next()) {
    std::ranges::copy(Values(batch), std::back_inserter(all));
  }
  return all;
}

Ids Range(uint64_t begin, uint64_t end) {
  Ids ids(end - begin);
  std::iota(ids.begin(), ids.end(), begin);
  return ids;
}

template <typename Action>
std::string FailureOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no failure";
}

class LoaderTest : public testing::Test {
 protected:
  std::shared_ptr<FakeReader> reader = std::make_shared<FakeReader>(Ids{40, 20, 41});
};

TEST_F(LoaderTest, WorkersAndPrefetchNeverChangeTheOrder) {
  for (const size_t workers : {1, 5}) {
    for (const size_t prefetch : {0, 1, 4}) {
      Loader loader(reader, {.batch_size = 4, .workers = workers, .prefetch = prefetch});
      loader.StartEpoch(1);
      EXPECT_EQ(Drain(loader), Range(0, 100));
      EXPECT_EQ(loader.Next(), nullptr);
      EXPECT_EQ(loader.dropped_samples(), 1);
    }
  }
}

TEST_F(LoaderTest, StartsSlicesInOrderAndCountsThem) {
  Ids fetched;
  reader->on_fetch = [&](uint64_t id) { fetched.push_back(id); };
  size_t samples = 0;
  size_t batches = 0;
  Loader loader(reader, {.batch_size = 10,
                         .workers = 1,
                         .on_samples = [&](size_t count, uint64_t) { samples += count; },
                         .on_batch = [&](uint64_t) { ++batches; }});
  loader.StartEpoch(1);
  Drain(loader);
  EXPECT_EQ(fetched, Range(0, 100));
  EXPECT_EQ(samples, 100);
  EXPECT_EQ(batches, 10);
  EXPECT_EQ(loader.worker_stats().at(0).samples, 100);
  EXPECT_GT(loader.worker_stats().at(0).cpu_ns, 0);
}

TEST_F(LoaderTest, PutsEveryWorkerToWork) {
  std::latch together(6);
  reader->on_fetch = [&](uint64_t) { together.arrive_and_wait(); };
  Loader loader(reader, {.batch_size = 3, .workers = 6, .max_steps = 2});
  loader.StartEpoch(1);
  EXPECT_EQ(Drain(loader), Range(0, 6));
}

TEST_F(LoaderTest, ReadsAheadByPrefetchAndNoFurther) {
  std::counting_semaphore<> filled(0);
  {
    Loader loader(
        reader, {.batch_size = 5, .prefetch = 3, .on_batch = [&](uint64_t) { filled.release(); }});
    EXPECT_EQ(reader->admitted.lock()->batches, 4);
    EXPECT_EQ(reader->plans, 0);
    loader.StartEpoch(1);
    const auto held = loader.Next();
    for (int i = 0; i < 4; ++i) {
      filled.acquire();
    }
  }
  EXPECT_EQ(reader->plans, 4);
  EXPECT_TRUE(reader->admitted.expired());
}

TEST_F(LoaderTest, RecyclesBatches) {
  Loader loader(reader, {.prefetch = 2});
  for (uint64_t epoch = 1; epoch <= 3; ++epoch) {
    loader.StartEpoch(epoch);
    Drain(loader);
  }
  EXPECT_LE(reader->batches_made, 3);

  // As in a Python loop, where the last batch is dropped only after the next has come.
  loader.StartEpoch(4);
  std::shared_ptr<const Batch> batch;
  while ((batch = loader.Next())) {
  }
  EXPECT_LE(reader->batches_made, 4);
}

TEST_F(LoaderTest, HeldBatchesStayValidAndNeverBlock) {
  std::vector<std::shared_ptr<const Batch>> held;
  {
    Loader loader(reader, {.batch_size = 10, .prefetch = 1});
    loader.StartEpoch(1);
    while (auto batch = loader.Next()) {
      held.push_back(std::move(batch));
    }
    held.resize(5);
    EXPECT_EQ(*reader->batches_alive, 5 + 2);
  }
  for (uint64_t step = 0; step < 5; ++step) {
    EXPECT_EQ(Values(held.at(step)), Range(step * 10, step * 10 + 10));
  }
  held.clear();
  EXPECT_EQ(*reader->batches_alive, 0);
}

TEST_F(LoaderTest, ThrowsAtTheBatchThatFailedUntilResumed) {
  std::atomic<bool> broken = true;
  reader->on_fetch = [&](uint64_t id) {
    if (broken && id >= 13) {
      Fail(ErrorKind::kIo, "sample ", id);
    }
  };
  Loader loader(reader, {.batch_size = 10});
  loader.StartEpoch(1);
  EXPECT_EQ(Values(loader.Next()), Range(0, 10));
  EXPECT_EQ(FailureOf([&] { loader.Next(); }), "sample 13");
  EXPECT_EQ(FailureOf([&] { loader.Next(); }), "sample 13");
  broken = false;
  loader.Resume(loader.state());
  EXPECT_EQ(Drain(loader), Range(10, 100));
}

TEST_F(LoaderTest, CancelRestartAndDestructionReachStalledReads) {
  reader->on_fetch = [](uint64_t id) { SleepOrCancel(id < 50 ? 1h : 0h); };
  Loader loader(reader, {.batch_size = 10});
  loader.StartEpoch(1);
  EXPECT_FALSE(loader.WaitFor(5ms));
  std::jthread other([&] { loader.Cancel(); });
  EXPECT_EQ(FailureOf([&] { loader.Next(); }), "interrupted");
  loader.StartEpoch(1, 5);
  EXPECT_EQ(Drain(loader), Range(50, 100));
  loader.StartEpoch(2);
  EXPECT_FALSE(loader.WaitFor(5ms));
}

TEST_F(LoaderTest, StrideSharesARank) {
  Loader loader(reader, {.max_steps = 8, .stride = 3});
  loader.StartEpoch(1, 1);
  EXPECT_EQ(Drain(loader), (Ids{1, 4, 7}));
}

TEST_F(LoaderTest, ResumesAtEveryStep) {
  for (const Shuffle shuffle : {Shuffle::kNone, Shuffle::kFiles, Shuffle::kSamples}) {
    const LoaderOptions options{.batch_size = 10, .shuffle = shuffle, .workers = 2};
    Loader loader(reader, options);
    loader.StartEpoch(3);
    const Ids all = Drain(loader);
    EXPECT_EQ(reader->last_access == Access::kRandom, shuffle == Shuffle::kSamples);
    loader.StartEpoch(3);
    for (size_t step = 0; step <= 10; ++step, loader.Next()) {
      Loader resumed(reader, options);
      resumed.Resume(loader.state());
      EXPECT_EQ(Drain(resumed), Ids(all.begin() + step * 10, all.end()));
    }
  }
}

TEST_F(LoaderTest, ResumesOnOtherRanksOnlyWithTheGlobalShuffle) {
  Loader whole(reader, {.batch_size = 6, .shuffle = Shuffle::kSamples});
  whole.StartEpoch(2, 4);
  Loader half(reader, {.batch_size = 3, .shuffle = Shuffle::kSamples, .rank = 1, .world_size = 2});
  half.Resume(whole.state());
  const Ids both = Values(whole.Next());
  EXPECT_EQ(Values(half.Next()), Ids(both.begin() + 3, both.end()));

  Loader plain(reader, {.batch_size = 3, .world_size = 2});
  EXPECT_THROW(plain.Resume(Loader(reader, {.batch_size = 6}).state()), Error);
}

TEST_F(LoaderTest, RefusesStateOfAnotherOrder) {
  Loader loader(reader, {.shuffle = Shuffle::kSamples});
  const auto refusal = [&](const auto& change) {
    LoaderState state = loader.state();
    change(state);
    return FailureOf([&] { loader.Resume(state); });
  };
  const Loader other(std::make_shared<FakeReader>(Ids{41, 20, 40}), {});
  EXPECT_TRUE(refusal([&](auto& state) {
                state.dataset = other.state().dataset;
              }).starts_with("cannot resume: the state is from another dataset"));
  EXPECT_EQ(refusal([](auto& state) { state.seed = 7; }),
            "cannot resume: the state was saved with seed 7, not 123");
  EXPECT_EQ(refusal([](auto& state) { state.version = 2; }),
            "cannot resume: the state has version 2, and this pqfeed reads version 1");
}

}  // namespace
}  // namespace pqfeed
