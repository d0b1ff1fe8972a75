#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe/backend.h"
#include "probe/page_cache.h"
#include "support/files.h"

namespace pqfeed {
namespace {

class EvictionTest : public testing::Test {
 protected:
  bool OnDisk() const { return DescribeBackend(path, {}).counts_fetched_bytes; }

  TemporaryFolder folder;
  std::string content = RandomBytes(20'001);
  std::string path = folder.Write("data", content);
};

TEST_F(EvictionTest, EvictionMakesTheKernelFetchAgain) {
  if (!OnDisk()) {
    GTEST_SKIP() << "no page cache to leave here";
  }
  std::filesystem::create_hard_link(path, folder / "link");
  const Eviction eviction = EvictFromPageCache({folder.path(), path, folder / "missing"});
  EXPECT_EQ(eviction.bytes, content.size());
  EXPECT_EQ(eviction.resident_bytes, 0);
  const Backend backend = DescribeBackend(folder / "not/yet/*", {});
  if (const auto before = ProcessFetchedBytes(backend)) {
    const auto device = ReadDeviceCounters(backend);
    const auto store = OpenStore(path, {});
    ReadString(*store->Open(*store->Stat(path)), 0, content.size());
    EXPECT_GE(*ProcessFetchedBytes(backend) - *before, content.size());
    EXPECT_TRUE(!device || ReadDeviceCounters(backend)->bytes - device->bytes >= content.size());
  }
}

TEST_F(EvictionTest, ResidenceIsUnknownForAnotherUsersFile) {
  if (geteuid() != 0 || !OnDisk()) {
    GTEST_SKIP() << "needs root, to become another user";
  }
  chmod(folder.path().c_str(), 0755);
  chmod(path.c_str(), 0644);
  const pid_t child = fork();
  if (child == 0) {
    constexpr uid_t kNobody = 65534;
    if (chdir(folder.path().c_str()) == 0 && setuid(kNobody) == 0) {
      // Kernels before 5.0 do tell, and then the answer is 0.
      Thrown([] { _exit(EvictFromPageCache({"data"}).resident_bytes.value_or(0) == 0 ? 0 : 1); });
    }
    _exit(2);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Backend, NothingLeavesTmpfs) {
  if (!DescribeBackend("/dev/shm", {}).in_memory) {
    GTEST_SKIP() << "no tmpfs here";
  }
  const TemporaryFolder memory("/dev/shm");
  const std::string file = memory.Write("data");
  EXPECT_EQ(EvictFromPageCache({file}).resident_bytes, 1);
  EXPECT_FALSE(ProcessFetchedBytes(DescribeBackend(file, {})));
}

TEST(Backend, ReadsAnNfsMountsOwnCounters) {
  const TemporaryFolder folder;
  const std::string statistics =
      folder.Write("mountstats",
                   "device a:/x mounted on /mnt/other with fstype nfs statvers=1.1\n"
                   "\tbytes:\t1 2 3 4 5 6 7 8\n\t        READ: 9 9 0 1 2 3 4 5\n"
                   "device b:/y mounted on /mnt/my\\040data with fstype nfs4 statvers=1.1\n"
                   "\tbytes:\t10 20 30 40 5000 60 70 80\n\tper-op statistics\n"
                   "\t        READ: 7 8 0 1 2 3 4 5\n\t    READLINK: 100 100 0 1 2 3 4 5\n"
                   "\t   READ_PLUS: 4 4 0 1 2 3 4 5\n"
                   "device proc mounted on /proc with fstype proc\n");
  const auto counters =
      ReadDeviceCounters({.file_system = "nfs4", .mount_point = "/mnt/my data"}, statistics);
  ASSERT_TRUE(counters);
  EXPECT_EQ(counters->reads, 11);
  EXPECT_EQ(counters->bytes, 5000);
  EXPECT_EQ(counters->milliseconds, 10);
  EXPECT_FALSE(ReadDeviceCounters({.file_system = "nfs", .mount_point = "/mnt"}, statistics));
}

TEST(Backend, AnEndpointLosesItsSecrets) {
  const S3Options options{.endpoint_url = "http://user:pass/word@127.0.0.1:9/?token=1"};
  EXPECT_EQ(DescribeBackend("s3://b/p", {.s3 = options}).endpoint, "http://127.0.0.1:9");
}

}  // namespace
}  // namespace pqfeed
