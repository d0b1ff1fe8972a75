#include "io/local/read_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

namespace pqfeed::read_pool_test {

/// How many of 12 reads start, while none ends and nobody waits for one.
int ReadsInFlight(uint64_t bytes, int at_least) {
  ReadPool pool(32);
  std::atomic<int> started = 0;
  std::atomic<bool> may_end = false;
  std::vector<std::unique_ptr<PendingRead>> reads(12);
  for (auto& read : reads) {
    read = pool.Submit(bytes, [&] {
      ++started;
      may_end.wait(false);
    });
  }
  while (started < at_least) {
    std::this_thread::yield();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // for one too many to show itself
  const int in_flight = started;
  may_end = true;
  may_end.notify_all();
  while (started < 12) {
    std::this_thread::yield();
  }
  return in_flight;
}

TEST(ReadPool, HoldsBackHalfOfManyLargeReadsAndNoSmallOnes) {
  EXPECT_EQ(ReadsInFlight(ReadPool::kLeastInFlight / 4, 6), 6);
  EXPECT_EQ(ReadsInFlight(ReadPool::kLeastInFlight / 16, 12), 12);
}

// Each read ends only once its whole burst has started, so one lost wake hangs the test.
TEST(ReadPool, StartsEveryReadOfEachBurstWithoutAWaiter) {
  constexpr int kMostInBurst = 8;
  ReadPool pool(2 * kMostInBurst);
  std::atomic<int> made = 0;
  const auto submit_bursts = [&] {
    for (int round = 0; round < 50 * kMostInBurst; ++round) {
      std::vector<std::unique_ptr<PendingRead>> reads(round % kMostInBurst + 1);
      std::latch started(std::ssize(reads));
      for (auto& read : reads) {
        read = pool.Submit(1, [&] {
          started.arrive_and_wait();
          ++made;
        });
      }
      started.wait();
      reads.clear();
    }
  };
  std::thread other(submit_bursts);
  submit_bursts();
  other.join();
  EXPECT_EQ(made, 2 * 50 * kMostInBurst * (kMostInBurst + 1) / 2);
}

}  // namespace pqfeed::read_pool_test
