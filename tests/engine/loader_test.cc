#include "pqfeed/loader.h"

#include <gtest/gtest.h>

#include <latch>
#include <numeric>
#include <semaphore>
#include <set>
#include <thread>

#include "base/cancel.h"
#include "engine/fake_reader.h"

namespace pqfeed {
namespace {

using Ids = std::vector<uint64_t>;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""h;

Ids Values(const std::shared_ptr<const Batch>& batch) {
  EXPECT_TRUE(SyntheticColumn(batch->column(0)) ==
              SyntheticColumn(batch->columns()[0], 0, batch->ids(), false));
  return {batch->ids().begin(), batch->ids().end()};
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
      Loader loader(reader,
                    {.batch_size = 4, .drop_last = true, .workers = workers, .prefetch = prefetch});
      loader.StartEpoch(1);
      EXPECT_EQ(Drain(loader), Range(0, 100));
      EXPECT_EQ(loader.Next(), nullptr);
      EXPECT_EQ(loader.dropped_samples(), 1);
    }
  }
}

TEST_F(LoaderTest, StartsTasksInOrderAndCountsThem) {
  Ids fetched;
  reader->on_fetch = [&](uint64_t id) { fetched.push_back(id); };
  size_t samples = 0;
  size_t batches = 0;
  Loader loader(reader, {.batch_size = 10,
                         .drop_last = true,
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
  std::set<const std::byte*> buffers;
  for (uint64_t epoch = 1; epoch <= 3; ++epoch) {
    loader.StartEpoch(epoch);
    while (const auto batch = loader.Next()) {
      buffers.insert(batch->column(0).values.data());
    }
  }
  EXPECT_LE(buffers.size(), 4);
}

TEST_F(LoaderTest, FillsAsManyStepsAsTheWorkersNeedWhereThereIsRoom) {
  reader->info.sample_bytes = 1 << 20;
  reader->free_bytes = uint64_t{1} << 30;
  std::latch together(12);
  reader->on_fetch = [&](uint64_t) { together.arrive_and_wait(); };
  Loader loader(reader, {.workers = 12, .prefetch = 2, .max_steps = 12});
  loader.StartEpoch(1);
  EXPECT_EQ(Drain(loader), Range(0, 12));
}

TEST_F(LoaderTest, WindowsGiveTheGlobalShuffleInItsOwnOrderAndReadForwards) {
  reader = std::make_shared<FakeReader>(Ids(10, 100));
  reader->info.page_bytes = 1600;
  reader->free_bytes = 1 << 20;
  LoaderOptions options{
      .batch_size = 7, .shuffle = Shuffle::kSamples, .drop_last = false, .workers = 3};
  std::atomic<uint64_t> fetched = 0;
  reader->on_fetch = [&](uint64_t) { ++fetched; };
  const auto epoch = [](Loader& loader, uint64_t number, uint64_t step) {
    loader.StartEpoch(number, step);
    return Drain(loader);
  };
  for (const auto& subset : {std::shared_ptr<Ids>(), std::make_shared<Ids>(Range(100, 900))}) {
    options.subset = subset;
    reader->means.reset();
    Loader direct(reader, options);
    const Ids first = epoch(direct, 1, 0);
    const Ids second = epoch(direct, 2, 11);
    for (const uint64_t room : {3'000, 12'000, 1'000'000}) {
      reader->means = {.room = room, .all_pages_bytes = 1 << 30};
      Loader loader(reader, options);
      EXPECT_EQ(epoch(loader, 1, 0), first);
      EXPECT_TRUE(reader->read_forwards);
      fetched = 0;
      EXPECT_EQ(epoch(loader, 2, 11), second);
      EXPECT_EQ(fetched, room == 1'000'000 ? 0 : second.size());
      reader->DropCachedData();
      fetched = 0;
      EXPECT_EQ(epoch(loader, 2, 11), second);
      EXPECT_GE(fetched, second.size());
    }
  }
}

TEST_F(LoaderTest, HeldBatchesStayValidAndNeverBlock) {
  std::vector<std::shared_ptr<const Batch>> held;
  {
    Loader loader(reader, {.batch_size = 10, .prefetch = 1});
    loader.StartEpoch(1);
    while (auto batch = loader.Next()) {
      held.push_back(std::move(batch));
    }
    EXPECT_EQ(reader->budget()->used(), 0);
    held.resize(5);
  }
  for (uint64_t step = 0; step < 5; ++step) {
    EXPECT_EQ(Values(held.at(step)), Range(step * 10, step * 10 + 10));
  }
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
  EXPECT_EQ(Drain(loader), Range(10, 101));
}

TEST_F(LoaderTest, CancelRestartAndDestructionReachStalledReads) {
  reader->on_fetch = [](uint64_t id) { SleepOrCancel(id < 50 ? 1h : 0h); };
  Loader loader(reader, {.batch_size = 10});
  loader.StartEpoch(1);
  EXPECT_FALSE(loader.WaitFor(5ms));
  std::jthread other([&] { loader.Cancel(); });
  EXPECT_EQ(FailureOf([&] { loader.Next(); }), "interrupted");
  loader.StartEpoch(1, 5);
  EXPECT_EQ(Drain(loader), Range(50, 101));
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
    EXPECT_EQ(reader->read_forwards, shuffle != Shuffle::kSamples);
    loader.StartEpoch(3);
    for (size_t step = 0; step <= 10; ++step, loader.Next()) {
      Loader resumed(reader, options);
      resumed.Resume(loader.state());
      EXPECT_EQ(Drain(resumed), Ids(all.begin() + step * 10, all.end()));
    }
  }
}

TEST_F(LoaderTest, ResumesOnOtherRanks) {
  Loader whole(reader, {.batch_size = 6, .shuffle = Shuffle::kSamples});
  whole.StartEpoch(2, 4);
  Loader half(reader, {.batch_size = 3, .shuffle = Shuffle::kSamples, .rank = 1, .world_size = 2});
  half.Resume(whole.state());
  const Ids both = Values(whole.Next());
  EXPECT_EQ(Values(half.Next()), Ids(both.begin() + 3, both.end()));

  Loader plain(reader, {.batch_size = 3, .rank = 1, .world_size = 2});
  plain.Resume(Loader(reader, {.batch_size = 7}).StateAt(1, 3));
  EXPECT_EQ(Drain(plain), Range(61, 101));
  plain.StartEpoch(2);
  EXPECT_EQ(Drain(plain), Range(50, 101));
}

TEST_F(LoaderTest, MixesPacksAndResumesOnOtherRanks) {
  const Mixture mix{.sources = {{reader, 2}, {reader, 1, std::make_shared<Ids>(Range(0, 50))}},
                    .stop = Stop::kAllExhaustedWithoutReplacement};
  // A row has as many tokens as its id says, and each is that id.
  const auto tokenize = [](const std::shared_ptr<const Batch>& rows, size_t /*source*/) {
    TokenLists lists{.dtype = DType::kUInt8, .offsets = {0}};
    for (const uint64_t id : rows->ids()) {
      lists.values.insert(lists.values.end(), id, static_cast<std::byte>(id));
      lists.offsets.push_back(static_cast<int64_t>(lists.values.size()));
    }
    return std::vector{lists};
  };
  for (const auto strategy : {PackOptions::Strategy::kConcat, PackOptions::Strategy::kBestFit}) {
    Ids counts(101);
    std::vector<LoaderState> states;
    for (const auto& [ranks, steps] : {std::pair<size_t, int>{2, 5}, {3, 4}, {2, 1000}}) {
      const std::vector<LoaderState> before = std::exchange(states, {});
      for (size_t rank = 0; rank < ranks; ++rank) {
        Loader loader(mix, {.batch_size = 2,
                            .shuffle = Shuffle::kSamples,
                            .rank = rank,
                            .world_size = ranks,
                            .workers = 3,
                            .pack = PackOptions{{{"tokens"}}, 64, strategy, tokenize}});
        before.empty() ? loader.StartEpoch(1) : loader.Resume(before);
        std::shared_ptr<const Batch> batch;
        for (int step = 0; step < steps && (batch = loader.Next()); ++step) {
          for (const std::byte token : batch->column(0).values) {
            ++counts[static_cast<size_t>(token)];
          }
        }
        states.push_back(loader.state());
      }
      EXPECT_EQ(states[0].step, states[1].step);
    }
    for (uint64_t id = 1; id < counts.size(); ++id) {
      EXPECT_EQ(counts[id], id < 50 ? 2 * id : id);
    }
  }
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
  EXPECT_EQ(refusal([](auto& state) { state.version = 5; }),
            "cannot resume: the state has version 5, and this pqfeed reads versions 1 to 4");
}

TEST_F(LoaderTest, AStateSavedBetweenEpochsStartsTheNextOnEveryRank) {
  LoaderOptions options{.batch_size = 10, .world_size = 2, .drop_last = false};
  Loader shorter(reader, options);
  options.rank = 1;
  Loader longer(reader, options);
  ASSERT_EQ(shorter.steps() + 1, longer.steps());
  shorter.StartEpoch(4, shorter.steps() - 1);
  shorter.Next();
  const LoaderState after_last_batch = shorter.state();
  EXPECT_EQ(shorter.Next(), nullptr);

  longer.Resume(shorter.state());
  EXPECT_EQ(longer.state(), longer.StateAt(5, 0));
  EXPECT_EQ(Drain(longer), Range(50, 101));

  EXPECT_NE(FailureOf([&] { longer.Resume(after_last_batch); }).find("whether rank 1 had taken"),
            std::string::npos);
  shorter.Resume(after_last_batch);
  EXPECT_EQ(shorter.Next(), nullptr);
  longer.Resume(longer.StateAt(4, shorter.steps()));
  EXPECT_EQ(Drain(longer), Ids{100});
}

TEST_F(LoaderTest, TakesASubsetAndRefusesTheStateOfAnother) {
  const auto over = [&](const Ids& ids) {
    return std::make_unique<Loader>(
        reader,
        LoaderOptions{.batch_size = 2, .drop_last = false, .subset = std::make_shared<Ids>(ids)});
  };
  for (const auto& [ids, forwards] :
       {std::pair{Ids{3, 4, 6, 7, 90}, true}, std::pair{Ids{3, 30, 60, 90}, false},
        std::pair{Ids{4, 3, 3, 5}, false}}) {
    const auto loader = over(ids);
    loader->StartEpoch(1);
    EXPECT_EQ(Drain(*loader), ids);
    EXPECT_EQ(reader->read_forwards, forwards);
  }
  const LoaderState state = over({1, 2})->state();
  EXPECT_EQ(state.version, LoaderState::kVersion);
  EXPECT_NO_THROW(over({1, 2})->Resume(state));
  EXPECT_THROW(over({2, 1})->Resume(state), Error);
  EXPECT_THROW(Loader(reader, {.batch_size = 2, .drop_last = false}).Resume(state), Error);
  EXPECT_EQ(FailureOf([&] { over({}); }),
            "an epoch would have no steps: the dataset has no samples");
  EXPECT_EQ(FailureOf([&] { over({101}); }),
            "the subset names sample 101, and the dataset has 101 samples");
}

TEST_F(LoaderTest, WarnsWhereTheGlobalShuffleDecodesFarMoreThanItDelivers) {
  const auto warnings = [&](uint64_t page_bytes, uint64_t room) {
    reader->info.page_bytes = page_bytes;
    reader->means = {.room = room, .all_pages_bytes = 2000};
    std::string all;
    const Loader loader(reader, {.shuffle = Shuffle::kSamples,
                                 .on_warning = [&](const std::string& text) { all += text; }});
    return all;
  };
  EXPECT_NE(warnings(800, 100).find("\"blocks\""), std::string::npos);
  EXPECT_EQ(warnings(800, 4000), "");
  EXPECT_EQ(warnings(50, 100), "");
}

/// Takes down all that it is told.
struct ReadAheadLog {
  class Listener : public ReadAhead {
   public:
    explicit Listener(ReadAheadLog& log) : log_(log) { ++log_.alive; }
    ~Listener() override { --log_.alive; }
    void Advance(const Progress& progress) override {
      const std::lock_guard lock(log_.mutex);
      log_.advances.push_back(progress.position);
      for (uint64_t index = 0; index < progress.position; ++index) {
        EXPECT_TRUE(log_.fetched.contains(log_.announced.at(index)));
      }
    }

   private:
    ReadAheadLog& log_;
  };

  explicit ReadAheadLog(FakeReader& reader) {
    reader.on_read_ahead = [this](const auto& next) {
      for (std::vector<IdRange> ids; next(ids); ids.clear()) {
        for (const IdRange& stretch : ids) {
          stretches.emplace_back(stretch.begin, stretch.end);
          std::ranges::copy(Range(stretch.begin, stretch.end), std::back_inserter(announced));
        }
      }
      return std::make_unique<Listener>(*this);
    };
    reader.on_fetch = [this](uint64_t id) {
      const std::lock_guard lock(mutex);
      EXPECT_EQ(advances.empty(), stretches.empty());
      fetched.insert(id);
    };
  }

  std::mutex mutex;
  std::vector<std::pair<uint64_t, uint64_t>> stretches;
  Ids announced;
  Ids advances;
  std::multiset<uint64_t> fetched;
  int alive = 0;
};

TEST_F(LoaderTest, AnnouncesExactlyWhatItReads) {
  using Stretches = std::vector<std::pair<uint64_t, uint64_t>>;
  const auto announced = [&](const LoaderOptions& options, uint64_t first_step) {
    ReadAheadLog log(*reader);
    Loader loader(reader, options);
    loader.StartEpoch(1, first_step);
    const Ids delivered = Drain(loader);
    loader.StartEpoch(1, loader.steps());
    EXPECT_EQ(log.alive, 0);
    if (!log.stretches.empty()) {
      EXPECT_EQ(log.announced, delivered);
      EXPECT_TRUE(std::ranges::is_sorted(log.advances));
      EXPECT_EQ(log.advances.front(), 0);
    }
    return log.stretches;
  };
  EXPECT_EQ(announced({.batch_size = 10}, 0), (Stretches{{0, 101}}));
  EXPECT_EQ(announced({.batch_size = 10, .max_steps = 5}, 2), (Stretches{{20, 50}}));
  EXPECT_EQ(announced({.batch_size = 10, .stride = 4}, 1),
            (Stretches{{10, 20}, {50, 60}, {90, 100}}));
  EXPECT_EQ(announced({.batch_size = 10, .max_steps = 12, .wrap_around = true}, 9),
            (Stretches{{90, 101}, {0, 19}}));
  EXPECT_EQ(announced({.batch_size = 2, .subset = std::make_shared<Ids>(Ids{1, 2, 3, 5})}, 0),
            (Stretches{{1, 4}, {5, 6}}));
  EXPECT_FALSE(announced({.batch_size = 7, .shuffle = Shuffle::kFiles}, 0).empty());
  EXPECT_TRUE(announced({.batch_size = 7, .shuffle = Shuffle::kSamples}, 0).empty());
}

}  // namespace
}  // namespace pqfeed
