#include <cstring>
#include <numeric>
#include <set>

#include "baselines/tensor_files.h"
#include "support/files.h"
#include "write/rewrite.h"

namespace pqfeed::sample_test {

/// Row groups of 17 kB, ten to a file.
constexpr TensorFiles kShape{.rows = 40, .group_rows = 4, .wide = 1000, .narrow = 60};
constexpr uint64_t kGroupBytes = 4 * 4 * 1060;

struct Sample : testing::Test {
  void WriteFiles(const std::string& before, size_t first, size_t end,
                  const std::string& after = ".parquet") const {
    for (size_t file = first; file < end; ++file) {
      folder.Write(Cat("source/", before, 100 + file, after), kShape.Content(file));
    }
  }

  /// For each row that a reader finds in the sample, its number among those written.
  std::vector<uint64_t> Take(const RewriteOptions& options, const std::string& source = "source") {
    destination = folder / Cat("sample", samples++);
    RewriteDataset(folder / source, destination, options);
    const auto reader = Reader::Open(destination, {.dataset = {.partitions = true}});
    info = reader->dataset();
    std::vector<uint64_t> rows(info.rows);
    std::iota(rows.begin(), rows.end(), 0);
    const auto batch = reader->NewBatch(rows.size());
    reader->Read(rows, *batch);
    for (uint64_t& row : rows) {
      constexpr uint32_t kInverseOfTheFilesFactor = 244002641;
      uint32_t first = 0;
      std::memcpy(&first, batch->RowBytes(0, row).data(), sizeof first);
      row = first * kInverseOfTheFilesFactor / kShape.wide - 1;
    }
    return rows;
  }

  static std::set<uint64_t> FilesOf(const std::vector<uint64_t>& rows) {
    std::set<uint64_t> files;
    for (const uint64_t row : rows) {
      files.insert(row / kShape.rows);
    }
    return files;
  }

  TemporaryFolder folder;
  std::string destination;
  DatasetInfo info;
  int samples = 0;
};

TEST_F(Sample, IsSpreadOverTheFilesAndTheSameInEveryLayout) {
  WriteFiles("train/", 0, 12);
  WriteFiles("valid/", 12, 14);
  const std::vector<uint64_t> rows = Take({.sample_bytes = 13 * kGroupBytes});
  EXPECT_EQ(FilesOf(rows), (std::set<uint64_t>{0, 3, 6, 9}));
  EXPECT_EQ(Take({.sample_bytes = 13 * kGroupBytes, .row_group_rows = 3}), rows);
  EXPECT_EQ(info.max_group_rows, 3);
  EXPECT_EQ(Take({.sample_bytes = 13 * kGroupBytes, .row_group_rows = 9, .compression = "zstd"}),
            rows);
  EXPECT_EQ(info.max_group_rows, 9);
}

TEST_F(Sample, HasAboutTheSizeAskedForFromOneRowGroupToAll) {
  WriteFiles("", 0, 7);
  EXPECT_EQ(Take({.sample_bytes = 1}).size(), kShape.group_rows);
  for (const uint64_t groups : {2, 5, 17, 45, 69}) {
    const uint64_t rows = Take({.sample_bytes = groups * kGroupBytes}).size();
    // Dictionaries make the stored size a third more than the values.
    EXPECT_GE(rows / kShape.group_rows, groups * 2 / 3);
    EXPECT_LE(rows / kShape.group_rows, groups);
  }
  std::vector<uint64_t> all(7 * kShape.rows);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(Take({.sample_bytes = UINT64_MAX}), all);
}

TEST_F(Sample, HoldsWhatAReaderOfTheSourceWouldRead) {
  WriteFiles("train/", 0, 3);
  WriteFiles("valid/", 3, 5);
  WriteFiles("_old/", 5, 6, "");
  const auto files = [&](RewriteOptions options, const std::string& source = "source") {
    options.sample_bytes = UINT64_MAX;
    return FilesOf(Take(options, source));
  };
  EXPECT_EQ(files({}), (std::set<uint64_t>{0, 1, 2}));
  EXPECT_EQ(files({.split = "valid"}), (std::set<uint64_t>{3, 4}));
  EXPECT_EQ(files({.max_files = 2}), (std::set<uint64_t>{0, 1}));
  EXPECT_EQ(files({}, "source/*"), (std::set<uint64_t>{0, 1, 2, 3, 4}));
  EXPECT_EQ(files({}, "source/_old/*"), (std::set<uint64_t>{5}));
}

TEST_F(Sample, KeepsPartitionsAndGivesNoWarnings) {
  WriteFiles("data/day=", 0, 8, "/train-00000-of-00001.parquet");
  Take({.columns = {"wide", "day"}, .sample_bytes = 5 * kGroupBytes});
  ASSERT_EQ(info.columns.size(), 2);
  EXPECT_EQ(info.columns[1].name, "day");
  EXPECT_FALSE(info.columns[1].nullable);
}

TEST_F(Sample, IsKeptOnlyByTheSameSample) {
  WriteFiles("", 0, 1);
  Take({.sample_bytes = 1});
  EXPECT_EQ(RewriteDataset(folder / "source", destination, {.sample_bytes = 1}).files_kept, 1);
  EXPECT_ERROR(RewriteDataset(folder / "source", destination, {.sample_bytes = 5 * kGroupBytes}),
               kUsage, "with these settings");
}

}  // namespace pqfeed::sample_test
