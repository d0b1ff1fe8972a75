#include "decode/chunk_decoder.h"

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <gtest/gtest.h>
#include <parquet/arrow/writer.h>

#include <map>
#include <numeric>

#include "catalog/catalog.h"
#include "support/fake_store.h"

namespace pqfeed {
namespace {

using Ranges = std::vector<ByteRange>;

/// Has only the bytes that a test hands it, and takes down what it lacks.
class HandFed final : public ChunkInput {
 public:
  HandFed(const std::string& file, const ChunkOfGroup& of)
      : file_(std::as_bytes(std::span(file))), table_(of.chunk, of.group, of.field, of.leaf) {}

  /// Gives what was asked for, and returns that.
  Ranges Feed() {
    given_.insert(given_.end(), asked_.begin(), asked_.end());
    return std::exchange(asked_, {});
  }
  const PageTable& table() const { return table_; }

  bool Have(ByteRange range) override {
    const bool has = range.size() == 0 || std::ranges::any_of(given_, [&](ByteRange given) {
                       return given.Holds(range);
                     });
    asked_.insert(asked_.end(), has ? 0 : 1, range);
    return has;
  }
  SharedBytes View(ByteRange range) override {
    EXPECT_TRUE(Have(range));
    return {file_.subspan(range.begin, range.size())};
  }
  void Copy(ByteRange range, std::byte* out) override { std::ranges::copy(View(range).bytes, out); }
  Bytes AtHand(uint64_t) override { return {}; }
  SharedMemory Allocate(size_t size) override {
    const auto memory = std::make_shared<std::vector<std::byte>>(size);
    return {*memory, memory};
  }
  bool Expect(ByteRange) override { return false; }
  void Forget() override {}
  DecodedValues RoomForValues() override { return {}; }
  void SetPassingOver(bool) override {}
  size_t walks() const override { return 1; }
  bool Reserve(uint64_t bytes) override { return bytes <= memory; }
  void CountLoad(uint64_t) override {}
  void ChargePage(uint64_t) override {}
  void ChargeTable(size_t) override {}
  PageTable& BorrowTable() override { return table_; }
  void ReturnTable() override {}
  Found Find(uint32_t slot) override { return {pages_[slot], !pages_[slot]}; }
  void Publish(uint32_t slot, const std::shared_ptr<const LoadedPage>& page) override {
    pages_[slot] = page;
  }
  void Drop(uint32_t slot) override { pages_.erase(slot); }

  uint64_t memory = UINT64_MAX;

 private:
  Bytes file_;
  PageTable table_;
  Ranges given_;
  Ranges asked_;
  std::map<uint32_t, std::shared_ptr<const LoadedPage>> pages_;
};

/// The numbers up to 80,000, in eight pages.
class OneChunk {
 public:
  OneChunk(parquet::Compression::type codec, bool page_index)
      : file_(Write(codec, page_index)),
        catalog_(Open(file_)),
        of_{catalog_.chunk(0, 0), catalog_.groups()[0], catalog_.fields()[0], catalog_.leaf(0, 0)},
        input(file_, of_) {}

  const Chunk& chunk() const { return of_.chunk; }

  /// Returns what the decoder asked for in each round. It stops when a round brings nothing.
  std::vector<Ranges> Decode(uint64_t first, uint64_t rows) {
    BatchBuilder batch(std::make_shared<BatchFormat>(BatchFormat{{of_.field.column}, {of_.field}}),
                       rows);
    batch.Begin(rows);
    batch.BeginPart(rows);
    TaskLog log;
    DecodingTally decodings;
    ColumnWriter writer(batch, 0, Pass::kOnly, {}, log);
    const RowRun run{0, first, rows};
    const Reading reading{.costs = {.cached = false}};
    std::vector<Ranges> rounds;
    for (std::vector<RowsLeft> left{{{&run, 1}}}; true;) {
      for (const RowsLeft& part : std::exchange(left, {})) {
        ChunkDecoder(of_, reading, false, input, {&writer, &decodings}, part).Decode(left);
      }
      if (const Ranges asked = input.Feed(); asked.empty()) {
        const auto* begin = reinterpret_cast<const int64_t*>(writer.Row(0));
        values.assign(begin, begin + (left.empty() ? rows : 0));
        return rounds;
      } else {
        rounds.push_back(asked);
      }
    }
  }

 private:
  static std::string Write(parquet::Compression::type codec, bool page_index) {
    arrow::Int64Builder numbers;
    for (int64_t number = 0; number < 80'000; ++number) {
      EXPECT_TRUE(numbers.Append(number).ok());
    }
    const auto table = arrow::Table::Make(arrow::schema({arrow::field("x", arrow::int64(), false)}),
                                          {*numbers.Finish()});
    parquet::WriterProperties::Builder properties;
    properties.compression(codec)->disable_dictionary()->data_pagesize(1)->write_batch_size(10'000);
    page_index ? properties.enable_write_page_index() : properties.disable_write_page_index();
    const auto sink = *arrow::io::BufferOutputStream::Create();
    EXPECT_TRUE(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), sink, 80'000,
                                           properties.build())
                    .ok());
    return (*sink->Finish())->ToString();
  }

  static Catalog Open(const std::string& file) {
    const auto store = std::make_shared<FakeStore>();
    store->Put("data/a.parquet", file);
    return {store, {"data"}, {}, std::make_shared<MemoryBudget>(1 << 30)};
  }

  const std::string file_;
  const Catalog catalog_;
  const ChunkOfGroup of_;

 public:
  HandFed input;
  std::vector<int64_t> values;
};

TEST(ChunkDecoder, WithAnIndexAsksForThatAndThenOnlyForTheRowsPage) {
  OneChunk one(parquet::Compression::SNAPPY, true);
  const std::vector<Ranges> rounds = one.Decode(55'000, 2);
  EXPECT_EQ(one.values, (std::vector<int64_t>{55'000, 55'001}));
  ASSERT_EQ(rounds.size(), 3);
  EXPECT_EQ(
      rounds[0],
      (Ranges{{one.chunk().index_offset, one.chunk().index_offset + one.chunk().index_bytes}}));
  const ByteRange page = one.input.table().pages()[5].range;
  EXPECT_EQ(rounds[1].at(0).begin, page.begin);
  EXPECT_TRUE(page.Holds(rounds[2].at(0)));
  EXPECT_TRUE(one.Decode(59'999, 1).empty());
  EXPECT_EQ(one.values, std::vector<int64_t>{59'999});
}

TEST(ChunkDecoder, WithoutOneAsksForEachHeaderAndThenForTheValuesAlone) {
  OneChunk one(parquet::Compression::UNCOMPRESSED, false);
  const std::vector<Ranges> rounds = one.Decode(55'000, 2);
  EXPECT_EQ(one.values, (std::vector<int64_t>{55'000, 55'001}));
  const std::vector<PagePlace>& pages = one.input.table().pages();
  ASSERT_EQ(pages.size(), 8);
  ASSERT_GT(rounds.size(), 8);
  for (size_t page = 0; page < 8; ++page) {
    EXPECT_EQ(rounds[page].at(0).begin, pages[page].range.begin);
    EXPECT_LE(rounds[page].at(0).size(), 4096);
  }
  EXPECT_TRUE(pages[5].range.Holds(rounds.back().at(0)));
}

TEST(ChunkDecoder, LoadsNoPageWithoutMemoryAndGoesOnOnceItHasSome) {
  OneChunk one(parquet::Compression::SNAPPY, true);
  one.input.memory = 1000;
  EXPECT_EQ(one.Decode(9'999, 2).size(), 2);
  EXPECT_TRUE(one.values.empty());
  one.input.memory = 1 << 20;
  one.Decode(9'999, 2);
  EXPECT_EQ(one.values, (std::vector<int64_t>{9'999, 10'000}));
}

}  // namespace

}  // namespace pqfeed
