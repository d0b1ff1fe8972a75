#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>

#include "base/buffer_pool.h"
#include "base/fail.h"
#include "base/load_once_cache.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "base/units.h"
#include "support/files.h"

namespace pqfeed {
namespace {

struct Item {
  uint64_t bytes = 10;
  uint64_t cost() const { return bytes; }
};

std::shared_ptr<Item> NewItem() { return std::make_shared<Item>(); }

TEST(Cache, ConcurrentMissesWaitForOneLoad) {
  LoadOnceCache<Item> cache;
  std::atomic<int> loads = 0;
  std::latch all_started(8);
  ParallelFor(8, 8, [&](size_t) {
    all_started.count_down();
    cache.Get(7, [&] {
      all_started.wait();
      ++loads;
      return NewItem();
    });
  });
  EXPECT_EQ(loads, 1);
  EXPECT_EQ(cache.hits(), 7U);
}

TEST(Cache, FailuresAreNotCached) {
  LoadOnceCache<Item> cache;
  const auto fail = []() -> std::shared_ptr<Item> { Fail(ErrorKind::kIo, "no luck"); };
  EXPECT_ERROR(cache.Get(1, fail), kIo, "no luck");
  EXPECT_NE(cache.Get(1, NewItem), nullptr);
  EXPECT_EQ(cache.misses(), 2U);
}

TEST(Cache, EvictsTheOldestThatNobodyHolds) {
  LoadOnceCache<Item> cache;
  const auto held = cache.Get(1, NewItem);
  const std::weak_ptr<Item> second = cache.Get(2, NewItem);
  const std::weak_ptr<Item> third = cache.Get(3, NewItem);
  cache.Get(2, NewItem);
  cache.Trim(25);
  EXPECT_FALSE(second.expired());
  EXPECT_TRUE(third.expired());
  cache.Trim(0);
  EXPECT_EQ(cache.Get(1, NewItem), held);
  EXPECT_FALSE(cache.EvictOne());
}

TEST(Cache, AWaiterCanBeCancelled) {
  LoadOnceCache<Item> cache;
  cache.Get(1, [&] {
    std::jthread([&] {
      const std::atomic<bool> stop = true;
      const CancelScope scope(&stop);
      EXPECT_ERROR(cache.Get(1, NewItem), kCancelled, "interrupted");
    }).join();
    return NewItem();
  });
}

TEST(Budget, ReclaimsBeforeItRefuses) {
  const auto budget = std::make_shared<MemoryBudget>(10 * kMiB);
  Reservation cached(budget, 6 * kMiB);
  budget->SetReclaimer([&] {
    const bool had = cached.bytes() > 0;
    cached.Resize(0);
    return had;
  });
  const Reservation load(budget, 8 * kMiB);
  EXPECT_EQ(budget->used(), 8 * kMiB);
  EXPECT_ERROR((void)Reservation(budget, 3 * kMiB), kMemory, "has no room for 3.15 MB more");
  EXPECT_EQ(budget->peak(), 8 * kMiB);
}

TEST(Pool, ReusesBuffersAndKeepsThemCharged) {
  const auto budget = std::make_shared<MemoryBudget>(kGiB);
  BufferPool pool(budget);
  pool.SetIdleLimit(8 * kMiB);
  const std::byte* first = pool.Take(3 * kMiB).bytes.data();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first) % (2 * kMiB), 0U);
  EXPECT_EQ(budget->used(), 3 * kMiB);
  EXPECT_EQ(pool.Take(3 * kMiB - 100).bytes.data(), first);
  EXPECT_TRUE(pool.FreeOne());
  EXPECT_EQ(budget->used(), 0U);
}

TEST(Pool, CutsSmallBuffersFromSlabsThatGoBackWhole) {
  const auto budget = std::make_shared<MemoryBudget>(kGiB);
  BufferPool pool(budget);
  std::vector<SharedMemory> buffers(400);
  std::ranges::generate(buffers, [&] { return pool.Take(8192); });
  for (const SharedMemory& buffer : buffers) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.bytes.data()) % 4096, 0U);
  }
  EXPECT_GE(budget->used(), 400U * 8192);
  EXPECT_LE(budget->used(), 480U * 8192);
  buffers.clear();
  EXPECT_LE(budget->used(), 128 * kKiB);  // the slabs of the last few, which this thread keeps
  pool.FreeOne();
  EXPECT_EQ(budget->used(), 0U);
}

TEST(Pool, CutsPlentifulBuffersFromHugePagesWhileTheBudgetHasRoom) {
  constexpr size_t kSize = kMiB + kMiB / 8;
  for (const uint64_t limit : {256 * kMiB, kGiB}) {
    const auto budget = std::make_shared<MemoryBudget>(limit);
    BufferPool pool(budget);
    std::vector<SharedMemory> buffers(100);
    std::ranges::generate(buffers, [&] { return pool.Take(kSize); });
    std::ranges::sort(buffers, {}, [](const SharedMemory& one) { return one.bytes.data(); });
    for (size_t index = 1; index < buffers.size(); ++index) {
      EXPECT_GE(buffers[index].bytes.data(), buffers[index - 1].bytes.data() + kSize);
    }
    // 18 on their own, and then eight in every 10 MiB.
    EXPECT_EQ(budget->used(), limit == kGiB ? 18 * kSize + 110 * kMiB : 100 * kSize);
    buffers.clear();
    EXPECT_EQ(budget->used(), 0U);
  }
}

TEST(Pool, ThreadsShareItWithACacheInsideABudget) {
  struct Held {
    SharedMemory lease;
    uint64_t cost() const { return lease.bytes.size(); }
  };
  const auto budget = std::make_shared<MemoryBudget>(2 * kMiB);
  BufferPool pool(budget);
  pool.SetIdleLimit(kMiB);
  LoadOnceCache<Held> cache;
  budget->SetReclaimer([&] { return pool.FreeOne() || cache.EvictOne(); });
  ParallelFor(2000, 4, [&](size_t i) {
    const uint64_t key = i * 7 % 61;
    const auto held = cache.Get(key, [&] {
      auto made = std::make_shared<Held>(Held{pool.Take(100 * kKiB)});
      made->lease.bytes[0] = static_cast<std::byte>(key);
      return made;
    });
    EXPECT_EQ(held->lease.bytes[0], static_cast<std::byte>(key));
  });
  EXPECT_GT(cache.misses(), 61U);
}

TEST(Parallel, ThrowsTheLowestFailure) {
  const auto work = [](size_t i) {
    if (i >= 5) {
      Fail(ErrorKind::kIo, "item ", i, ".");
    }
  };
  EXPECT_ERROR(ParallelFor(100, 4, work), kIo, "item 5.");
}

TEST(Units, ParseAndFormat) {
  EXPECT_EQ(ParseBytes("2GiB"), 2 * kGiB);
  EXPECT_EQ(ParseBytes("1.5 mb"), 1'500'000U);
  EXPECT_EQ(ParseBytes("4k"), 4096U);
  EXPECT_EQ(ParseBytes(FormatBudget(kMiB + 1)), 2 * kMiB);
  for (const char* bad : {"", "GiB", "-1", "2 cows", "nan", "99999999TB"}) {
    EXPECT_ERROR(ParseBytes(bad), kUsage, "not a size");
  }
  EXPECT_EQ(FormatBytes(2'164'832), "2.16 MB");
  EXPECT_EQ(FormatBytes(999'900), "1.00 MB");
}

TEST(Machine, FindsTheTightestContainerLimit) {
  const TemporaryFolder root;
  root.Write("a/memory.max", "1000\n");
  root.Write("a/b/memory.max", "max\n");
  root.Write("memory/c/memory.limit_in_bytes", "500\n");
  EXPECT_EQ(CgroupMemoryLimit(root.Write("v2", "0::/a/b\n"), root.path()), 1000U);
  EXPECT_EQ(CgroupMemoryLimit(root.Write("v1", "3:cpu:/a\n4:memory:/c\n"), root.path()), 500U);
  EXPECT_EQ(CgroupMemoryLimit(root.Write("none", "0::/\n"), root.path()), std::nullopt);
}

}  // namespace
}  // namespace pqfeed
