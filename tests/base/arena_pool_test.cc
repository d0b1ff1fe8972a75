#include "base/arena_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <random>
#include <thread>
#include <vector>

#include "base/units.h"

namespace pqfeed::arena_pool_test {

constexpr size_t kArena = ArenaPool::kArenaBytes;

class Arenas : public testing::Test {
 protected:
  std::vector<ArenaPool::Part> Take(size_t count, size_t size) {
    std::vector<ArenaPool::Part> parts(count);
    std::ranges::generate(parts, [&] { return arenas_.Take(size); });
    return parts;
  }

  std::shared_ptr<MemoryBudget> budget_ = std::make_shared<MemoryBudget>(kGiB);
  BufferPool pool_{budget_};
  ArenaPool arenas_{pool_};
};

TEST_F(Arenas, AreChargedWholeUntilTheirLastBufferGoes) {
  arenas_.SetLimit(kGiB);
  auto parts = Take(kArena / (64 * kKiB), 64 * kKiB - 1);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(parts[0].bytes.data()) % kHugePage, 0);
  EXPECT_EQ(parts[1].bytes.data(), parts[0].bytes.data() + 64 * kKiB);
  EXPECT_EQ(budget_->used(), kArena);
  parts.resize(1);
  EXPECT_EQ(budget_->used(), kArena);
  parts.clear();
  EXPECT_EQ(budget_->used(), 0);
}

TEST_F(Arenas, StayWithinTheirLimitAndLeaveTheRestToThePool) {
  arenas_.SetLimit(2 * kArena - 1);
  for (int round = 0; round < 2; ++round) {
    const auto parts = Take(kArena / kMiB + 1, kMiB);
    EXPECT_EQ(budget_->used(), kArena + kMiB);
  }
}

TEST_F(Arenas, TakeNeitherHeadersNorWholeHugePages) {
  arenas_.SetLimit(kGiB);
  const ArenaPool::Part header = arenas_.Take(4 * kKiB);
  const ArenaPool::Part large = arenas_.Take(kHugePage);
  EXPECT_EQ(budget_->used(), BufferPool::ChargeFor(4 * kKiB) + kHugePage);
}

TEST_F(Arenas, GiveThreadsBuffersThatDoNotOverlap) {
  arenas_.SetLimit(3 * kArena);
  pool_.SetIdleLimit(4 * kArena);
  const auto use = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::deque<std::pair<ArenaPool::Part, std::byte>> held;
    for (int round = 0; round < 400; ++round) {
      const size_t size = 1 + random() % (8 * kKiB << random() % 9);
      auto& [part, mark] = held.emplace_back(arenas_.Take(size), static_cast<std::byte>(random()));
      ASSERT_EQ(part.bytes.size(), size);
      std::memset(part.bytes.data(), static_cast<int>(mark), size);
      if (held.size() > 20) {
        const auto old = held.begin() + random() % held.size();
        const std::span<std::byte> bytes = old->first.bytes;
        ASSERT_EQ(bytes[0], old->second);
        ASSERT_EQ(std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1), 0);
        held.erase(old);
      }
    }
  };
  const std::jthread other(use, 1);
  use(2);
}

}  // namespace pqfeed::arena_pool_test
