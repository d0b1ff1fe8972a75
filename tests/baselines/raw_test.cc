#include <algorithm>
#include <numeric>
#include <random>

#include "base/units.h"
#include "engine/open_reader.h"
#include "plan/requests.h"
#include "stepper.h"
#include "support/files.h"
#include "tensor_files.h"

namespace pqfeed::raw_test {

constexpr StorageCosts kUncached{
    .request_bytes = 64 * kKiB, .depth = 8, .read_ahead_bytes = 256 * kKiB, .cached = false};

struct RawOverFakeStore {
  RawOverFakeStore(IdRange stretch, size_t batch_rows) : steps(*reader, stretch, batch_rows) {
    store->ClearLog();
  }

  uint64_t BytesRead() const {
    uint64_t bytes = 0;
    for (const FakeStore::Request& read : store->log(FakeStore::Op::kRead)) {
      bytes += read.size;
    }
    return bytes;
  }

  std::shared_ptr<FakeStore> store = TensorFiles{}.Store(kUncached);
  std::shared_ptr<RowSource> reader = OpenReader(store, {"data"}, {.kind = ReaderKind::kRaw});
  Stepper steps;
};

TEST(RawReadAhead, KeepsItsWindowStartedAndFetchesEachByteOnce) {
  for (const size_t rows : {2, 48}) {
    RawOverFakeStore raw({0, 48}, rows);
    raw.steps.Advance(0);
    EXPECT_GE(raw.BytesRead(), kUncached.read_ahead_bytes / 2);
    EXPECT_LE(raw.BytesRead(), kUncached.read_ahead_bytes + kUncached.request_bytes);
    for (uint64_t id = 0; id < 48; id += rows) {
      raw.steps.Read(id);
      raw.steps.Advance(id + rows);
    }
    EXPECT_EQ(raw.BytesRead(), raw.reader->dataset().stored_bytes);
  }
}

TEST(RawReadAhead, SamplesThatWereNotAnnouncedAreFetchedToo) {
  RawOverFakeStore raw({0, 18}, 48);
  raw.steps.Advance(0);
  raw.steps.Read(0);
  EXPECT_EQ(raw.BytesRead(), raw.reader->dataset().stored_bytes);
}

TEST(RawReadAhead, AFailedReadIsReportedToWhoeverNeedsIt) {
  RawOverFakeStore raw({0, 48}, 2);
  raw.store->FailOnce(0);
  EXPECT_NO_THROW(raw.steps.Advance(0));
  EXPECT_THROW(raw.steps.Read(0), Error);
  EXPECT_NO_THROW(raw.steps.Read(0));
}

TEST(Raw, NeedsNoMemoryForItsBatches) {
  const auto reader = OpenReader(TensorFiles{}.Store(), {"data"}, {.kind = ReaderKind::kRaw});
  EXPECT_EQ(reader->MemoryNeeded({.batches = 3, .batch_rows = 48}), reader->MemoryNeeded({}));
}

/// Rows of about 60 bytes, from storage that the system caches or does not.
struct RawShortRows : testing::TestWithParam<bool> {
  void Open(uint64_t memory_bytes = 0) {
    reader = OpenReader(store, {"data"}, {.kind = ReaderKind::kRaw, .memory_bytes = memory_bytes});
    store->ClearLog();
  }

  void ReadShuffledEpoch(unsigned seed) const {
    std::vector<uint64_t> ids(reader->dataset().rows);
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::shuffle(ids, std::mt19937(seed));
    const auto batch = reader->NewBatch(2000);
    for (size_t first = 0; first < ids.size(); first += 2000) {
      reader->Read(std::span(ids).subspan(first, 2000), *batch, 3);
    }
  }

  uint64_t Reads() const { return store->log(FakeStore::Op::kRead).size(); }

  std::shared_ptr<FakeStore> store =
      TensorFiles{.rows = 5000, .group_rows = 1300, .wide = 10, .narrow = 3}.Store(
          {.request_bytes = 64 * kKiB, .gap_bytes = 4 * kKiB, .cached = GetParam()});
  std::shared_ptr<RowSource> reader;
};
INSTANTIATE_TEST_SUITE_P(Cached, RawShortRows, testing::Bool());

TEST_P(RawShortRows, EveryByteIsFetchedInEachShuffledEpochAndInFewRequests) {
  Open();
  const uint64_t stored = reader->dataset().stored_bytes;
  for (unsigned epoch = 0; epoch < 3; ++epoch) {
    store->ClearLog();
    ReadShuffledEpoch(epoch);
    std::map<std::string, std::vector<ByteRange>> by_file;
    uint64_t bytes = 0;
    for (const FakeStore::Request& read : store->log(FakeStore::Op::kRead)) {
      by_file[read.path].push_back({read.offset, read.offset + read.size});
      bytes += read.size;
    }
    uint64_t distinct = 0;
    for (const auto& [file, ranges] : by_file) {
      for (const ByteRange& range : MergeRanges(ranges, 0)) {
        distinct += range.size();
      }
    }
    EXPECT_EQ(distinct, stored);
    EXPECT_LE(bytes, GetParam() ? stored : 2 * stored);  // gaps may be read over
    EXPECT_LE(Reads(), reader->dataset().rows / 40);
  }
}

TEST_P(RawShortRows, AreFetchedAgainAfterAFailureOrADrop) {
  Open();
  const auto batch = reader->NewBatch(1);
  const auto read = [&](uint64_t id) { reader->Read({&id, 1}, *batch); };
  store->FailForGood(0);
  EXPECT_THROW(read(7), Error);
  store->Heal();
  store->ClearLog();
  read(7);
  read(8);
  EXPECT_EQ(Reads(), 1);
  reader->DropCachedData();
  read(9);
  EXPECT_EQ(Reads(), 2);
}

TEST_P(RawShortRows, AreFetchedOneByOneWhereNoReaderCouldKeepThem) {
  Open();
  Open(reader->MemoryNeeded({}));
  const auto batch = reader->NewBatch(1);
  for (const uint64_t id : {7, 8, 9}) {
    reader->Read({&id, 1}, *batch);
  }
  EXPECT_EQ(Reads(), 3);
}

}  // namespace pqfeed::raw_test
