#include "io/local/mapping.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/buffer.h"
#include "base/units.h"
#include "io/local/bus_guard.h"
#include "io/local/local_store.h"
#include "support/files.h"

namespace pqfeed {
namespace {

class MappedReadTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!MapsCheaply(fd.get()) || !ShowsResidence(fd.get(), content.size())) {
      GTEST_SKIP() << "files are not mapped here";
    }
  }

  /// Reads into a batch, checks the bytes, and returns how many were copied from a mapping.
  uint64_t MappedOf(uint64_t offset, size_t size, const StorageOptions& options = {}) {
    const auto store = OpenLocalStore(options);
    std::string out(size, '\0');
    store->Open(*store->Stat(path))->Copy(offset, std::as_writable_bytes(std::span(out)));
    EXPECT_TRUE(out == content.substr(offset, size));
    const IoStats stats = store->stats();
    EXPECT_EQ(stats.bytes, size);
    EXPECT_EQ(stats.mapped_reads, stats.mapped_bytes > 0 ? stats.reads : 0);
    return stats.mapped_bytes;
  }

  void TouchPastTheEnd() const {
    const auto* page = static_cast<const volatile char*>(
        mmap(nullptr, 1, PROT_READ, MAP_SHARED, fd.get(), static_cast<off_t>(kGiB)));
    std::_Exit(*page);
  }

  TemporaryFolder folder;
  std::string content = RandomBytes(5 * kMiB + 123);
  std::string path = folder.Write("data", content);
  Descriptor fd{open(path.c_str(), O_RDONLY)};
};

TEST_F(MappedReadTest, OnlyLongCachedRangesAreMapped) {
  EXPECT_EQ(MappedOf(77, content.size() - 77), content.size() - 77);
  EXPECT_EQ(MappedOf(2 * kMiB - 1, kMiB), kMiB);
  EXPECT_EQ(MappedOf(77, 1000), 0);
  EXPECT_EQ(MappedOf(77, kMiB, {.map_cached = false}), 0);
  fdatasync(fd.get());
  posix_fadvise(fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  if (Mapping(fd.get(), 0, content.size()).ResidentBytes(0, content.size()) == 0) {
    EXPECT_EQ(MappedOf(0, 300 * kKiB), 0);
    EXPECT_EQ(MappedOf(0, content.size()), 0);  // of which only the start is cached
  }
}

TEST_F(MappedReadTest, PagesStayMappedOnlyWhileHeldOrKept) {
  const auto mapped_kib = [&] {
    std::ifstream maps("/proc/self/smaps");
    size_t total = 0;
    bool ours = false;
    for (std::string line; std::getline(maps, line);) {
      ours = ours || line.ends_with(path);
      if (ours && line.starts_with("Rss:")) {
        total += std::stoul(line.substr(4));
        ours = false;
      }
    }
    return total;
  };
  std::vector<std::byte> out(content.size());
  for (const uint64_t keep : {uint64_t{0}, content.size() - 1, content.size()}) {
    const auto store = OpenLocalStore({.keep_mapped_bytes = keep});
    const auto file = store->Open(*store->Stat(path));
    file->Copy(0, out);
    store->ReleaseMappedPages();
    EXPECT_EQ(mapped_kib() >= content.size() / kKiB, keep == content.size());
    EXPECT_EQ(mapped_kib() == 0, keep < content.size());
  }
}

TEST_F(MappedReadTest, SmallPagesAreSoonReadInsteadUnlessKept) {
  constexpr uint64_t kRegions = 48;
  const std::string large = folder.Write("large", std::string(kRegions * kHugePage, 'x'));
  const Descriptor large_fd(open(large.c_str(), O_RDONLY));
  std::vector<std::byte> out(kHugePage);
  const auto mapped_regions = [&](uint64_t keep) {
    const auto store = OpenLocalStore({.keep_mapped_bytes = keep});
    const auto file = store->Open(*store->Stat(large));
    for (uint64_t region = 0; region < kRegions; ++region) {
      file->Copy(region * kHugePage, out);
      EXPECT_EQ(std::ranges::count(out, std::byte{'x'}), kHugePage);
    }
    return store->stats().mapped_bytes / kHugePage;
  };
  fdatasync(large_fd.get());
  posix_fadvise(large_fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  if (Mapping(large_fd.get(), 0, 1).ResidentBytes(0, 1) != 0) {
    GTEST_SKIP() << "no page cache to leave here";
  }
  // Without read-ahead, the kernel takes its smallest pages.
  posix_fadvise(large_fd.get(), 0, 0, POSIX_FADV_RANDOM);
  for (uint64_t offset = 0; offset < kRegions * kHugePage; offset += 64 * kKiB) {
    ASSERT_EQ(pread(large_fd.get(), out.data(), 64 * kKiB, static_cast<off_t>(offset)), 64 * kKiB);
  }
  EXPECT_EQ(mapped_regions(0), 9);  // eight to find out, and one to look again
  EXPECT_EQ(mapped_regions(kGiB), kRegions);
}

TEST_F(MappedReadTest, PrefetchingFillsThePageCacheAndCountsNoRead) {
  const auto store = OpenLocalStore({});
  const auto file = store->Open(*store->Stat(path));
  EXPECT_EQ(file->Prefetch(0, content.size()), nullptr);
  fdatasync(fd.get());
  posix_fadvise(fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  if (file->SeemsCached(kMiB)) {
    GTEST_SKIP() << "no page cache to leave here";
  }
  file->Prefetch(0, 2 * kMiB)->Wait();
  EXPECT_EQ(store->stats().reads, 0);
  EXPECT_EQ(ReadString(*file, kMiB, 10), content.substr(kMiB, 10));
  EXPECT_TRUE(file->SeemsCached(0));
  EXPECT_FALSE(file->SeemsCached(5 * kMiB));
}

TEST_F(MappedReadTest, AFileCutShortUnderAViewShowsZerosAndIsAnError) {
  for (const uint64_t size : {3 * kMiB, 100 * kKiB, uint64_t{0}}) {
    folder.Write("data", content);
    const auto store = OpenLocalStore({});
    const FileInfo info = *store->Stat(path);
    const auto file = store->Open(info);
    ASSERT_TRUE(file->MayMap());
    const SharedBytes view = file->Map(5, 4 * kMiB).value();
    const auto modified = std::filesystem::last_write_time(path);
    std::filesystem::resize_file(path, size);
    EXPECT_EQ(view.bytes.back(), std::byte{0});
    // Even if the file then looks as it did, as after a passing fault of the disk.
    std::filesystem::resize_file(path, info.size);
    std::filesystem::last_write_time(path, modified);
    EXPECT_ERROR(store->Open(info)->CheckUnchanged(), kIo, "data: cannot read a page");
    EXPECT_TRUE(CanGuard());
  }
}

TEST_F(MappedReadTest, AFileCutShortBeforeACopyIsANamedError) {
  const auto store = OpenLocalStore({});
  const auto file = store->Open(*store->Stat(path));
  std::vector<std::byte> out(kMiB);
  // Within a page, a mapping shows zeros instead of faulting.
  std::filesystem::resize_file(path, kMiB - 10);
  EXPECT_ERROR((file->Copy(0, out), file->CheckUnchanged()), kChanged, "data changed");
}

TEST_F(MappedReadTest, NothingIsMappedWhereTheSignalCouldNotBeCaught) {
  ASSERT_TRUE(CanGuard());
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    EXPECT_EQ(MappedOf(0, kMiB), 0);
  }).join();
  struct sigaction theirs{};
  struct sigaction ours{};
  theirs.sa_handler = [](int) {};
  sigaction(SIGBUS, &theirs, &ours);
  EXPECT_EQ(MappedOf(0, kMiB), 0);
  sigaction(SIGBUS, &ours, nullptr);
  EXPECT_EQ(MappedOf(0, kMiB), kMiB);
}

TEST_F(MappedReadTest, OtherBusErrorsReachTheEarlierHandler) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, which has not mapped yet
  const auto with_handlers = [&](const std::function<void()>& cause) {
    std::signal(SIGBUS, [](int) { std::_Exit(42); });
    if (MappedOf(0, kMiB) == kMiB) {
      std::filesystem::remove_all(folder.path());
      cause();
    }
  };
  EXPECT_EXIT(with_handlers([&] { TouchPastTheEnd(); }), testing::ExitedWithCode(42), "");
  EXPECT_EXIT(with_handlers([] { raise(SIGBUS); }), testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace pqfeed
