#include <arrow/array/builder_binary.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <gtest/gtest.h>
#include <parquet/arrow/writer.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/units.h"
#include "baselines/arrow_errors.h"
#include "baselines/open_reader.h"
#include "support/fake_store.h"

namespace pqfeed {
namespace {

/// The tasks among which four workers share 9 MiB of blobs, made of so many different bytes.
size_t TasksForBlobs(size_t blob_bytes, unsigned alphabet, arrow::Compression::type codec) {
  std::vector<uint64_t> ids(9 * kMiB / blob_bytes);
  std::iota(ids.begin(), ids.end(), 0);
  std::mt19937 random(1);
  arrow::BinaryBuilder blobs;
  std::string blob(blob_bytes, 0);
  for (size_t row = 0; row < ids.size(); ++row) {
    std::ranges::generate(blob, [&] { return static_cast<char>(random() % alphabet); });
    Check(blobs.Append(blob));
  }
  const auto table = arrow::Table::Make(arrow::schema({arrow::field("blob", arrow::binary())}),
                                        {Unwrap(blobs.Finish())});
  const auto sink = Unwrap(arrow::io::BufferOutputStream::Create());
  Check(
      parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), sink, table->num_rows(),
                                 parquet::WriterProperties::Builder().compression(codec)->build()));
  const auto store = std::make_shared<FakeStore>(StorageCosts{});
  store->Put("data/0.parquet", Unwrap(sink->Finish())->ToString());
  const auto reader = OpenReader(store, {"data"}, {});
  return reader->Plan(ids, Access::kSequential, 4, *reader->NewBatch(ids.size())).size();
}

TEST(Paged, ReadsBlobsInOneTaskWhereTheyOnlyNeedCopying) {
  EXPECT_EQ(TasksForBlobs(96 * kKiB, 256, arrow::Compression::SNAPPY), 1U);
  EXPECT_EQ(TasksForBlobs(96 * kKiB, 4, arrow::Compression::UNCOMPRESSED), 1U);
  EXPECT_EQ(TasksForBlobs(96 * kKiB, 4, arrow::Compression::SNAPPY), 4U);
  EXPECT_EQ(TasksForBlobs(96, 256, arrow::Compression::UNCOMPRESSED), 4U);
}

}  // namespace
}  // namespace pqfeed
