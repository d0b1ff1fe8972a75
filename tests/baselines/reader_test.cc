#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "base/checked.h"
#include "base/units.h"
#include "engine/open_reader.h"
#include "stepper.h"
#include "support/files.h"
#include "tensor_files.h"

namespace pqfeed {
namespace {

using Ids = std::vector<uint64_t>;
using Op = FakeStore::Op;

constexpr std::array kDecoders = {ReaderKind::kReopen, ReaderKind::kHandle, ReaderKind::kPersistent,
                                  ReaderKind::kPaged};
constexpr StorageCosts kRemote{.request_bytes = 8 * kMiB,
                               .gap_bytes = 16 * kKiB,
                               .depth = 64,
                               .read_ahead_bytes = 32 * kMiB,
                               .cached = false};
constexpr StorageCosts kDirect{.alignment = 4096,
                               .request_bytes = kMiB,
                               .depth = 8,
                               .read_ahead_bytes = 4 * kMiB,
                               .cached = false};

Ids Range(uint64_t first, uint64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

std::shared_ptr<RowSource> Open(const std::shared_ptr<FakeStore>& store,
                                const ReaderOptions& options) {
  return OpenReader(store, {"data"}, options);
}

std::unique_ptr<Batch> Read(Reader& reader, const Ids& ids, size_t threads = 1) {
  auto batch = reader.NewBatch(ids.size());
  reader.Read(ids, *batch, threads);
  return batch;
}

void ReadInOrder(Reader& reader, uint64_t batch_rows, size_t threads = 1) {
  for (uint64_t id = 0; id < reader.dataset().rows; id += batch_rows) {
    Read(reader, Range(id, batch_rows), threads);
  }
}

TEST(Readers, DeliverWhatWasWrittenOnEveryKindOfStore) {
  for (unsigned layout = 0; layout < 8; ++layout) {
    const TensorFiles data{
        .snappy = (layout & 1) != 0, .page_index = (layout & 2) != 0, .checksums = layout > 3};
    for (const StorageCosts& costs : {StorageCosts{}, kRemote, kDirect}) {
      const auto store = data.Store(costs);
      for (const ReaderKind kind : kDecoders) {
        const auto reader = Open(store, {.kind = kind});
        for (const Ids& ids : {Range(9, 18), Ids{47, 0, 5, 5, 30, 3, 4}, Ids{}}) {
          EXPECT_TRUE(data.Matches(*Read(*reader, ids, 3))) << Name(kind) << " layout " << layout;
        }
      }
    }
  }
}

TEST(Readers, KeepWhatTheirNamesSay) {
  const auto store = TensorFiles{}.Store();
  const auto counts = [&](ReaderKind kind) {
    const uint64_t opens_before = store->stats().opens;
    const auto reader = Open(store, {.kind = kind});
    ReadInOrder(*reader, 4, 4);
    const ReaderStats stats = reader->stats();
    return std::array{stats.io.opens - opens_before, stats.footer_parses, stats.group_loads};
  };
  using Counts = std::array<uint64_t, 3>;
  EXPECT_EQ(counts(ReaderKind::kReopen), (Counts{2 + 48, 2 + 48, 48}));
  EXPECT_EQ(counts(ReaderKind::kHandle), (Counts{2, 2, 48}));
  EXPECT_EQ(counts(ReaderKind::kPersistent), (Counts{2, 2, 4}));
  EXPECT_EQ(counts(ReaderKind::kPaged), (Counts{2, 2, 0}));
}

TEST(Persistent, KeepsSpentGroupsOnlyWithACache) {
  for (const uint64_t cache_bytes : {uint64_t{0}, 100 * kMiB}) {
    const auto store = TensorFiles{}.Store();
    const auto reader = Open(store, {.kind = ReaderKind::kPersistent, .cache_bytes = cache_bytes});
    ReadInOrder(*reader, 8);
    store->ClearLog();
    ReadInOrder(*reader, 8);
    EXPECT_EQ(store->log(Op::kRead).size(), cache_bytes == 0 ? 4U * 2 : 0U);
    EXPECT_TRUE(store->log(Op::kOpen).empty());
  }
}

TEST(Paged, CountsEveryByteByDecoding) {
  const TensorFiles data;
  const auto reader = Open(data.Store(), {});
  ReadInOrder(*reader, 6);
  ReaderStats stats = reader->stats();
  const uint64_t in_place = stats.routes["in_place"]["uncompressed PLAIN"];
  EXPECT_GE(in_place, 44U * 4 * data.wide);
  EXPECT_EQ(in_place + stats.routes["decoded"]["dictionary"], 48 * data.sample_bytes());
  EXPECT_EQ(stats.stored_bytes, reader->dataset().stored_bytes);
}

std::vector<uint64_t> ReadSizes(const FakeStore& store) {
  std::vector<uint64_t> sizes;
  for (const auto& read : store.log(Op::kRead)) {
    sizes.push_back(read.size);
  }
  return sizes;
}

uint64_t Sum(const std::vector<uint64_t>& sizes) { return std::reduce(sizes.begin(), sizes.end()); }

TEST(Paged, ReadsOnlyARowsPartOfAPageOfIndices) {
  const TensorFiles data;
  const auto store = data.Store();
  const auto reader = Open(store, {});
  Read(*reader, {5});
  store->ClearLog();
  EXPECT_TRUE(data.Matches(*Read(*reader, {5})));
  const auto sizes = ReadSizes(*store);
  ASSERT_EQ(sizes.size(), 2U);
  EXPECT_EQ(sizes[0], 4U * data.wide);
  EXPECT_LT(sizes[1], 4U * data.narrow);
}

TEST(Paged, InOrderFetchesEachByteOnceInLargeRequests) {
  const TensorFiles data{.files = 1, .rows = 40, .group_rows = 40, .wide = 160'000};
  const auto store = data.Store(kRemote);
  const auto reader = Open(store, {});
  store->ClearLog();
  EXPECT_TRUE(data.Matches(*Read(*reader, Range(0, 40))));
  const uint64_t end = 4 + reader->dataset().stored_bytes;
  // The last holds the narrow column, which the first row needs.
  EXPECT_EQ(ReadSizes(*store), (Ids{8 * kMiB - 4, end - 24 * kMiB, 8 * kMiB, 8 * kMiB}));
}

TEST(Paged, ReadsAheadWithinItsWindowAndNoFurtherThanTold) {
  const TensorFiles data{.files = 1, .rows = 64, .group_rows = 32, .wide = 140'000};
  const auto store = data.Store(kDirect);
  const auto reader = Open(store, {});
  Stepper steps(*reader, {0, 32}, 4);
  store->ClearLog();
  for (uint64_t id = 0; id < 32; id += 4) {
    steps.Advance(id);
    const uint64_t started = Sum(ReadSizes(*store));
    EXPECT_GE(started, std::min<uint64_t>(id + 4, 32) * data.sample_bytes());
    EXPECT_LE(started, id * data.sample_bytes() + kDirect.read_ahead_bytes + 3 * kMiB);
    EXPECT_TRUE(data.Matches(steps.Read(id)));
  }
  EXPECT_EQ(Sum(ReadSizes(*store)), RoundUp(4 + reader->stats().stored_bytes, 4096));
  EXPECT_LT(reader->stats().memory_peak_bytes, 16 * kMiB);
}

/// Reads three compressed row groups in order, and decodes ahead all that it can before each
/// batch. Returns the reads that the batches made themselves, for each group.
Ids ReadsLeftToBatches(const TensorFiles& data, FakeStore& store, RowSource& reader,
                       size_t workers) {
  Stepper steps(reader, {0, data.rows}, 4, workers);
  Ids reads(data.rows / data.group_rows);
  for (uint64_t id = 0; id < data.rows; id += 4) {
    steps.Advance(id);
    store.Heal();
    const size_t before = ReadSizes(store).size();
    EXPECT_TRUE(data.Matches(steps.Read(id)));
    reads[id / data.group_rows] += ReadSizes(store).size() - before;
  }
  return reads;
}

constexpr TensorFiles kCompressedGroups{
    .files = 1, .rows = 96, .group_rows = 32, .wide = 20'000, .narrow = 2000, .snappy = true};

TEST(Paged, SpareWorkersDecodeLaterPages) {
  const auto reads_with = [](size_t workers) {
    const auto store = kCompressedGroups.Store();
    return Sum(ReadsLeftToBatches(kCompressedGroups, *store, *Open(store, {}), workers));
  };
  EXPECT_LT(2 * reads_with(4), reads_with(1));
}

TEST(Paged, NothingIsDecodedAheadWherePagesAreKept) {
  const auto store = kCompressedGroups.Store();
  const auto reader = Open(store, {.cache_bytes = kMiB});
  EXPECT_GT(ReadsLeftToBatches(kCompressedGroups, *store, *reader, 2)[2], 0);
}

TEST(Paged, WhatFailedAheadIsReadAgainByItsBatch) {
  const auto store = kCompressedGroups.Store();
  const auto reader = Open(store, {});
  store->FailForGood(0);
  const Ids reads = ReadsLeftToBatches(kCompressedGroups, *store, *reader, 4);
  EXPECT_GT(store->faults_injected(), 0);
  EXPECT_GT(reads[0], 0);
}

TEST(Paged, AtRandomGuessesHeadersSideBySideAndThenReadsOnlyTheRow) {
  const TensorFiles data{.files = 1, .rows = 32, .group_rows = 32, .wide = 140'000};
  const auto store = data.Store(kRemote);
  const auto reader = Open(store, {});
  store->ClearLog();
  EXPECT_TRUE(data.Matches(*Read(*reader, {20})));
  // The dictionary's header and the 32 pages'.
  EXPECT_EQ(std::ranges::count(ReadSizes(*store), 4096), 33);
  EXPECT_LT(Sum(ReadSizes(*store)), 3 * data.sample_bytes() / 2);
  store->ClearLog();
  EXPECT_TRUE(data.Matches(*Read(*reader, {9})));
  EXPECT_LT(Sum(ReadSizes(*store)), data.sample_bytes() + 32 * kKiB);
}

TEST(Paged, UnderAShuffleDecodesEachPageOnce) {
  const TensorFiles data{.wide = 40, .narrow = 3, .snappy = true};
  const auto store = data.Store();
  const auto reader = Open(store, {});
  Ids ids = Range(0, 48);
  std::ranges::shuffle(ids, std::mt19937(1));
  Read(*reader, ids);
  store->ClearLog();
  const uint64_t loads = reader->stats().cache_misses;
  EXPECT_TRUE(data.Matches(*Read(*reader, ids)));
  EXPECT_EQ(reader->stats().cache_misses, loads);
  EXPECT_TRUE(store->log(Op::kRead).empty());
}

TEST(Raw, FetchesEveryStoredByteAndDeliversNothing) {
  const auto store = TensorFiles{}.Store();
  const auto reader = Open(store, {.kind = ReaderKind::kRaw});
  const uint64_t footer_bytes = store->stats().bytes;
  ReadInOrder(*reader, 8);
  EXPECT_EQ(store->stats().bytes - footer_bytes, reader->dataset().stored_bytes);
  EXPECT_ERROR(Read(*reader, {0})->column(0), kUsage, "no samples");
}

TEST(Memory, TheAmountNamedInARefusalIsEnough) {
  const TensorFiles data{.snappy = true};
  const Demand demand{.batches = 3, .batch_rows = 48, .workers = 4};
  for (const StorageCosts& costs : {StorageCosts{}, kRemote}) {
    for (const ReaderKind kind : kDecoders) {
      const auto store = data.Store(costs);
      const auto starved = Open(store, {.kind = kind, .memory_bytes = 1000});
      const uint64_t needed = starved->MemoryNeeded(demand);
      EXPECT_ERROR((void)starved->Admit(demand), kMemory, "needs " + FormatBudget(needed));
      const auto reader = Open(store, {.kind = kind, .memory_bytes = needed});
      const auto admitted = reader->Admit(demand);
      Ids ids = Range(0, 48);
      EXPECT_TRUE(data.Matches(*Read(*reader, ids, 4)));
      std::ranges::shuffle(ids, std::mt19937(1));
      EXPECT_TRUE(data.Matches(*Read(*reader, ids, 4)));
    }
  }
}

void SweepFaults(const TensorFiles& data, ReaderKind kind, StorageCosts costs, const Ids& ids) {
  const auto store = data.Store(costs);
  for (const bool for_good : {false, true}) {
    for (uint64_t operation = 0;; ++operation) {
      const uint64_t faults_before = store->faults_injected();
      for_good ? store->FailForGood(operation) : store->FailOnce(operation);
      std::shared_ptr<Reader> reader;
      const std::string error = Thrown(
          [&] {
            reader = Open(store, {.kind = kind});
            EXPECT_TRUE(data.Matches(*Read(*reader, ids, 2)));
          },
          ErrorKind::kIo);
      store->Heal();
      if (store->faults_injected() == faults_before) {
        break;
      }
      EXPECT_PRED_FORMAT2(testing::IsSubstring, "injected fault", error);
      EXPECT_TRUE(!reader || data.Matches(*Read(*reader, ids, 2))) << "poisoned at " << operation;
      reader.reset();
      EXPECT_EQ(store->open_files(), 0U);
    }
  }
}

TEST(Faults, FailingAnyOperationLeavesNothingBehind) {
  const TensorFiles data{.rows = 6, .group_rows = 3, .wide = 600};
  TensorFiles compressed = data;
  compressed.snappy = compressed.page_index = true;
  for (const Ids& ids : {Range(2, 6), Ids{7, 1, 2, 5}}) {
    for (const ReaderKind kind : kDecoders) {
      SweepFaults(data, kind, {}, ids);
    }
    SweepFaults(data, ReaderKind::kPaged, kRemote, ids);
    SweepFaults(compressed, ReaderKind::kPaged, {}, ids);
  }
}

TEST(Faults, FailingAnyDirectReadLeavesNothingBehind) {
  for (const bool page_index : {false, true}) {
    SweepFaults(
        {.files = 1, .rows = 12, .group_rows = 12, .wide = 132'000, .page_index = page_index},
        ReaderKind::kPaged, kDirect, Range(0, 12));
  }
}

TEST(Faults, AReplacedFileIsNeverReadThroughOldMetadata) {
  const TensorFiles data;
  for (const StorageCosts& costs : {StorageCosts{}, kRemote}) {
    for (const ReaderKind kind : kDecoders) {
      const auto store = data.Store(costs);
      const auto reader = Open(store, {.kind = kind});
      Read(*reader, {1});
      store->Put("data/0.parquet", data.Content(1));  // the same layout, with other values
      EXPECT_ERROR(Read(*reader, Range(12, 4)), kChanged, "data/0.parquet");
      EXPECT_ERROR(Read(*reader, {13}), kChanged, "data/0.parquet");
      EXPECT_TRUE(data.Matches(*Read(*reader, Range(24, 4))));
    }
  }
}

/// With checksums, damage to any one byte of any page must give the right values or a named error.
TEST(Damage, NoFlippedBitGivesAWrongSample) {
  for (const bool snappy : {false, true}) {
    const TensorFiles data{.files = 1,
                           .rows = 6,
                           .group_rows = 6,
                           .wide = 16,
                           .narrow = 3,
                           .snappy = snappy,
                           .checksums = true};
    const auto store = data.Store();
    const std::string whole = data.Content(0);
    const uint64_t end = 4 + Open(store, {})->dataset().stored_bytes;
    size_t refused = 0;
    for (uint64_t offset = 4; offset < end; ++offset) {
      std::string damaged = whole;
      damaged[offset] = static_cast<char>(damaged[offset] ^ (1 << offset % 7));
      store->Put("data/0.parquet", damaged);
      for (const Ids& ids : {Range(0, 6), Ids{5, 2}}) {
        try {
          EXPECT_TRUE(data.Matches(*Read(*Open(store, {}), ids))) << "byte " << offset;
        } catch (const Error& error) {
          ++refused;
          EXPECT_PRED_FORMAT2(testing::IsSubstring, "0.parquet: row group 0, column", error.what());
        }
      }
    }
    EXPECT_GT(refused, end);
  }
}

}  // namespace
}  // namespace pqfeed
