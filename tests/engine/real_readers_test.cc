// The loader over the real readers, on files in memory. The thread sanitizer runs these too.

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <gtest/gtest.h>
#include <parquet/arrow/writer.h>

#include <cstring>
#include <ranges>
#include <thread>

#include "base/cancel.h"
#include "engine/open_reader.h"
#include "plan/order.h"
#include "support/fake_store.h"

namespace pqfeed {
namespace {

constexpr int kRowsPerFile = 12;
constexpr int kWidth = 64;

/// Sample i holds the numbers from i * kWidth up, in a dictionary-coded page and then plain ones.
std::string ParquetFile(int first_id, int file_rows = kRowsPerFile, int group_rows = 6,
                        parquet::Compression::type codec = parquet::Compression::UNCOMPRESSED,
                        int width = kWidth) {
  arrow::Int32Builder numbers;
  for (int i = 0; i < file_rows * width; ++i) {
    EXPECT_TRUE(numbers.Append(first_id * width + i).ok());
  }
  const auto rows = *arrow::FixedSizeListArray::FromArrays(*numbers.Finish(), width);
  const auto table = arrow::Table::Make(arrow::schema({arrow::field("x", rows->type())}), {rows});
  parquet::WriterProperties::Builder properties;
  properties.compression(codec);
  properties.data_pagesize(256)->dictionary_pagesize_limit(256)->write_batch_size(width);
  const auto sink = *arrow::io::BufferOutputStream::Create();
  EXPECT_TRUE(parquet::arrow::WriteTable(
                  *table, arrow::default_memory_pool(), sink, group_rows, properties.build(),
                  parquet::ArrowWriterProperties::Builder().store_schema()->build())
                  .ok());
  return (*sink->Finish())->ToString();
}

void CheckContent(const Batch& batch) {
  std::vector<int32_t> expected;
  for (const uint64_t id : batch.ids()) {
    for (int i = 0; i < kWidth; ++i) {
      expected.push_back(static_cast<int32_t>(id) * kWidth + i);
    }
  }
  EXPECT_TRUE(std::ranges::equal(batch.column(0).values, std::as_bytes(std::span(expected))));
}

class RealReaders : public testing::TestWithParam<ReaderKind> {
 protected:
  RealReaders() {
    store->Put("data/a.parquet", ParquetFile(0));
    store->Put("data/b.parquet", ParquetFile(kRowsPerFile));
  }

  std::shared_ptr<Reader> Open() { return OpenReader(store, {"data"}, {.kind = GetParam()}); }

  /// Reads to the epoch's end, and checks each batch against the order.
  static void ReadRest(Loader& loader, const Reader& reader, const LoaderOptions& options) {
    Order order(reader.dataset(), options);
    order.SetEpoch(loader.state().epoch);
    std::vector<uint64_t> ids;
    while (const auto batch = loader.Next()) {
      order.Ids(loader.state().step - 1, ids);
      EXPECT_TRUE(std::ranges::equal(batch->ids(), ids));
      CheckContent(*batch);
    }
    EXPECT_EQ(loader.state().step, order.steps());
  }

  /// Whether the fault was reached. The epoch must then go on rightly once storage has healed.
  bool SurviveFault(uint64_t operation, bool for_good) {
    const LoaderOptions options{.batch_size = 5, .drop_last = false, .workers = 3};
    const auto reader = Open();
    Loader loader(reader, options);
    const uint64_t faults_before = store->faults_injected();
    for_good ? store->FailForGood(operation) : store->FailOnce(operation);
    loader.StartEpoch(1);
    try {
      ReadRest(loader, *reader, options);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kIo) << error.what();
      EXPECT_NE(std::strstr(error.what(), ".parquet"), nullptr) << error.what();
      loader.StartEpoch(1, loader.steps());  // waits for reads that have already met the fault
      store->Heal();
      loader.StartEpoch(1);
      ReadRest(loader, *reader, options);
    }
    store->Heal();
    return store->faults_injected() > faults_before;
  }

  std::shared_ptr<FakeStore> store = std::make_shared<FakeStore>();
};

TEST_P(RealReaders, ServeSeveralRanksAtOnceInEveryOrder) {
  const auto reader = Open();
  std::vector<std::jthread> ranks;
  for (const Shuffle shuffle : {Shuffle::kNone, Shuffle::kFiles, Shuffle::kSamples}) {
    ranks.emplace_back([&, shuffle] {
      const LoaderOptions options{.batch_size = 5, .shuffle = shuffle, .workers = 3};
      Loader loader(reader, options);
      for (uint64_t epoch = 1; epoch <= 3; ++epoch) {
        loader.StartEpoch(9);  // abandoned at once
        loader.StartEpoch(epoch);
        ReadRest(loader, *reader, options);
      }
    });
  }
}

TEST_P(RealReaders, ServeTheBlockShuffle) {
  Loader loader(
      Open(),
      {.batch_size = 5, .shuffle = Shuffle::kBlocks, .drop_last = false, .window_bytes = 3000});
  loader.StartEpoch(9);  // abandoned at once
  loader.StartEpoch(1);
  std::vector<uint64_t> ids;
  while (const auto batch = loader.Next()) {
    CheckContent(*batch);
    ids.insert(ids.end(), batch->ids().begin(), batch->ids().end());
  }
  EXPECT_FALSE(std::ranges::is_sorted(ids));
  std::ranges::sort(ids);
  EXPECT_TRUE(std::ranges::equal(ids, std::views::iota(0U, 2U * kRowsPerFile)));
}

TEST_F(RealReaders, DecodeAheadBesideTheBatchesOfSeveralRanks) {
  store->Put("large/a.parquet", ParquetFile(0, 2400, 300, parquet::Compression::SNAPPY));
  const auto reader = OpenReader(store, {"large"}, {});
  std::vector<std::jthread> ranks;
  for (const size_t batch_size : {25, 400}) {
    ranks.emplace_back([&, batch_size] {
      const LoaderOptions options{.batch_size = batch_size, .workers = 4};
      Loader loader(reader, options);
      for (uint64_t epoch = 1; epoch <= 2; ++epoch) {
        loader.StartEpoch(9);
        loader.Next();  // abandoned while workers are ahead
        loader.StartEpoch(epoch);
        ReadRest(loader, *reader, options);
      }
    });
  }
}

TEST_P(RealReaders, SurviveTheFailureOfEveryOperation) {
  for (const bool for_good : {false, true}) {
    uint64_t operation = 0;
    while (SurviveFault(operation, for_good)) {
      ASSERT_EQ(store->open_files(), 0);
      ++operation;
    }
    EXPECT_GE(operation, 2);
  }
}

TEST_P(RealReaders, GoOnAfterAStalledReadIsCancelled) {
  std::atomic<bool> stalled = false;
  store->before = [&](const FakeStore::Request&) {
    while (stalled) {
      SleepOrCancel(std::chrono::milliseconds(1));
    }
  };
  const LoaderOptions options{.batch_size = 4};
  const auto reader = Open();
  Loader loader(reader, options);
  stalled = true;
  loader.StartEpoch(1);
  EXPECT_FALSE(loader.WaitFor(std::chrono::milliseconds(10)));
  loader.StartEpoch(1, loader.steps());
  stalled = false;
  loader.StartEpoch(1);
  ReadRest(loader, *reader, options);
}

INSTANTIATE_TEST_SUITE_P(Loader, RealReaders,
                         testing::Values(ReaderKind::kReopen, ReaderKind::kHandle,
                                         ReaderKind::kPersistent, ReaderKind::kPaged),
                         [](const auto& test) { return std::string(Name(test.param)); });

TEST(ColdScan, LoadsThePageCacheInWholeRequestsAcrossRowGroups) {
  constexpr uint64_t kRequest = 4096;
  for (const int group_rows : {3, 20, 50}) {
    const auto store = std::make_shared<FakeStore>(
        StorageCosts{.request_bytes = kRequest, .read_ahead_bytes = 8 * kRequest});
    store->cold = true;
    store->Put("data/a.parquet", ParquetFile(0, 600, group_rows));
    Loader loader(OpenReader(store, {"data"}, {}), {.batch_size = 4, .workers = 1});
    loader.StartEpoch(1);
    while (const auto batch = loader.Next()) {
      CheckContent(*batch);
    }
    const auto requests = store->log(FakeStore::Op::kPrefetch);
    ASSERT_GT(requests.size(), 600 * kWidth * sizeof(int32_t) / kRequest);
    for (const FakeStore::Request& request : std::span(requests).first(requests.size() - 1)) {
      EXPECT_EQ((request.offset + request.size) % kRequest, 0)
          << "in groups of " << group_rows << " at " << request.offset << "+" << request.size;
    }
  }
}

TEST(ScatteredRows, APageThatIsMostlyWantedTakesOneRequest) {
  const auto store = std::make_shared<FakeStore>(StorageCosts{.gap_bytes = 0, .cached = false});
  store->Put("data/a.parquet", ParquetFile(0, 20, 20, parquet::Compression::UNCOMPRESSED, 4096));
  const auto reader = OpenReader(store, {"data"}, {});
  const auto batch = reader->NewBatch(2);
  reader->Read(std::vector<uint64_t>{19, 3}, *batch, 1);  // finds the pages
  const uint64_t before = reader->stats().io.reads;
  reader->Read(std::vector<uint64_t>{15, 7}, *batch, 1);
  EXPECT_EQ(reader->stats().io.reads - before, 2);
}

}  // namespace
}  // namespace pqfeed
