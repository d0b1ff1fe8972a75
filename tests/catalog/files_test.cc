// Listing, and the handle pool.

#include "support/files.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <atomic>

#include "base/cancel.h"
#include "base/parallel.h"
#include "catalog/handle_pool.h"
#include "catalog/listing.h"
#include "io/local/local_store.h"
#include "support/fake_store.h"

namespace pqfeed {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

class ListingTest : public testing::Test {
 protected:
  void Make(const Names& names) {
    for (const std::string& name : names) {
      folder.Write(name);
    }
  }
  Names List(const std::string& path = "") {
    Names names;
    for (const FileInfo& file : ListDataset(*OpenLocalStore({}), {folder / path}).files) {
      names.push_back(file.path.substr(folder.path().size() + 1));
    }
    return names;
  }

  TemporaryFolder folder;
};

TEST_F(ListingTest, TakesFoldersAsTheyCome) {
  const Names data = {"B.PARQUET", "_day=3/a.parquet", "a b.pq", "sub/deep/c.parq", "é.parquet"};
  Make(data);
  Make({"_SUCCESS", "_metadata", ".a.parquet.crc", "a.parquet.crc", "._a.parquet", "README.md",
        "_temporary/0/x.parquet", ".git/x.parquet"});
  EXPECT_EQ(List(), data);
  EXPECT_EQ(List("README.md"), Names{"README.md"});
  Make({"d/train/t.parquet", "d/valid/v.parquet"});
  EXPECT_EQ(List("d"), Names{"d/train/t.parquet"});
}

TEST_F(ListingTest, ExpandsGlobs) {
  Make({"d/a1.parquet", "d/a2.parquet", "d/notes", "d/_SUCCESS", "d/s/t/a3.parquet", "e/a4.parquet",
        "hive/000_0", "spark.parquet/part.parquet", "odd[1].parquet"});
  EXPECT_EQ(List("d/a[2-9].*"), Names{"d/a2.parquet"});
  EXPECT_EQ(List("?/*.parquet"), (Names{"d/a1.parquet", "d/a2.parquet", "e/a4.parquet"}));
  EXPECT_EQ(List("d/*"), (Names{"d/a1.parquet", "d/a2.parquet", "d/s/t/a3.parquet"}));
  EXPECT_EQ(List("**/a[13].parquet"), (Names{"d/a1.parquet", "d/s/t/a3.parquet"}));
  EXPECT_EQ(List("s*.parquet"), Names{"spark.parquet/part.parquet"});
  EXPECT_EQ(List("hive/*"), Names{"hive/000_0"});
  EXPECT_EQ(List("odd[1].parquet"), Names{"odd[1].parquet"});
}

TEST_F(ListingTest, FollowsLinksButNotRoundInCircles) {
  Make({"d/v2/a.parquet", "elsewhere/b.parquet", "outside.parquet"});
  fs::create_directory_symlink("v2", folder / "d/latest");
  fs::create_directory_symlink("../elsewhere", folder / "d/more");
  fs::create_directory_symlink("..", folder / "d/up");
  fs::create_directory_symlink(".", folder / "d/v2/self");
  fs::create_symlink("../outside.parquet", folder / "d/c.parquet");
  fs::create_symlink("loop", folder / "d/loop");
  EXPECT_EQ(List("d"), (Names{"d/c.parquet", "d/more/b.parquet", "d/v2/a.parquet"}));
  fs::create_symlink("gone", folder / "d/broken.parquet");
  EXPECT_ERROR(List("d"), kNotFound, "broken.parquet is a link");
}

TEST_F(ListingTest, SaysWhyThereIsNothing) {
  EXPECT_ERROR(List(), kNotFound, "holds no Parquet files");
  EXPECT_ERROR(List("nope"), kNotFound, "no such file or folder");
  EXPECT_ERROR(List("nope/*.pq"), kNotFound, "no file matches");
  Make({"000_0"});
  EXPECT_ERROR(List(), kNotFound, "name them with a pattern");
  ASSERT_EQ(mkfifo((folder / "pipe.parquet").c_str(), 0600), 0);
  EXPECT_ERROR(List(), kIo, "pipe.parquet is not a regular file");
}

std::vector<FileInfo> PutFiles(FakeStore& store, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    store.Put(Cat("d/", 1000 + i, ".parquet"), "x");
  }
  return ListDataset(store, {"d"}).files;
}

TEST(HandlePool, ClosesTheHandleUnusedLongest) {
  const auto store = std::make_shared<FakeStore>();
  HandlePool pool(store, PutFiles(*store, 3), 2);
  for (const size_t index : {0, 1, 0, 2, 0}) {
    pool.Get(index);
  }
  EXPECT_EQ(store->stats().opens, 3);
  pool.Get(1);
  EXPECT_EQ(store->stats().opens, 4);
  EXPECT_EQ(store->most_open_files(), 2);
}

TEST(HandlePool, OpensARemoteFileOnceWhoeverAsks) {
  const auto store = std::make_shared<FakeStore>(StoreTraits{.remote = true});
  HandlePool pool(store, PutFiles(*store, 20), 2);
  ParallelFor(800, 8, [&](size_t i) { pool.Get(i / 8 % 20); });
  EXPECT_EQ(store->stats().opens, 20);
}

TEST(HandlePool, AFailedOpenCostsNoCapacityAndAWaitCanBeCancelled) {
  const auto store = std::make_shared<FakeStore>();
  std::shared_ptr<File> held;
  {
    HandlePool pool(store, PutFiles(*store, 2), 1);
    store->FailForGood(0);
    EXPECT_ERROR(pool.Get(0), kIo, "injected");
    EXPECT_ERROR(pool.OpenUnshared(0), kIo, "injected");
    store->Heal();
    held = pool.Get(0);
    const std::atomic<bool> cancelled = true;
    const CancelScope scope(&cancelled);
    EXPECT_ERROR(pool.Get(1), kCancelled, "interrupted");
  }
  EXPECT_EQ(ReadString(*held, 0, 1), "x");
  held.reset();
  EXPECT_EQ(store->open_files(), 0);
}

TEST(HandlePool, PoolsShareALowDescriptorLimitWithTheRestOfTheProcess) {
  const TemporaryFolder folder;
  const auto store = OpenLocalStore({});
  const std::vector<FileInfo> files(4296, *store->Stat(folder.Write("a")));
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit low = {64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  HandlePool first(store, files);
  HandlePool second(store, files);
  const auto read_all = [&] {
    ParallelFor(files.size(), 64, [&](size_t i) {
      ReadString(*(i % 2 == 0 ? first.Get(i) : second.Get(i)), 0, 1);
      ReadString(*first.OpenUnshared(i), 0, 1);
    });
  };
  EXPECT_NO_THROW(read_all());
  std::vector<Descriptor> others;
  while (others.emplace_back(dup(STDERR_FILENO))) {
  }
  EXPECT_GE(others.size(), 20);
  for (size_t i = 0; i < 10; ++i) {  // with every descriptor taken, the pool must shrink
    EXPECT_NO_THROW(ReadString(*second.Get(2 * i), 0, 1));
  }
  EXPECT_NO_THROW(read_all());
  setrlimit(RLIMIT_NOFILE, &before);
}

}  // namespace
}  // namespace pqfeed
