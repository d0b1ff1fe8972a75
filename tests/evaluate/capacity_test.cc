#include "evaluate/capacity.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <vector>

namespace pqfeed {
namespace {

/// How many accelerators a host serves at the pass rate, when it runs so many.
using Host = std::function<double(uint64_t count)>;

Host Serving(double most) {
  return [=](uint64_t) { return most; };
}

std::vector<Trial> Search(const Host& host, uint64_t first, uint64_t room = 1000) {
  std::vector<Trial> trials;
  for (std::optional<uint64_t> count = first; count && trials.size() < 99;
       count = NextCount(trials, 256)) {
    EXPECT_EQ(std::ranges::count(trials, *count, &Trial::accelerators), 0);
    Trial& trial = trials.emplace_back(Trial{.accelerators = *count});
    trial.headroom = *count > room ? 0 : host(*count) / static_cast<double>(*count);
    trial.judgement = *count > room         ? Judgement{Verdict::kInconclusive, "", Limit::kMemory}
                      : trial.headroom >= 1 ? Judgement{Verdict::kGo}
                                            : Judgement{Verdict::kNoGo, "", Limit::kStorage};
  }
  return trials;
}

TEST(Capacity, IsExactAndAgreesWithItsHeadroom) {
  for (uint64_t most = 0; most < 200; most += 1 + most / 8) {
    const double served = static_cast<double>(most) + 0.5;
    const Host cliff = [&](uint64_t count) { return count <= most ? 1e6 : 0; };
    const Host by_connection = [&](uint64_t count) { return std::min(served, 1.2 * count); };
    for (const Host& host : {Serving(served), cliff, by_connection}) {
      for (const uint64_t first : {1, 7, 40}) {
        const Capacity found = ConcludeSearch(Search(host, first), 256);
        ASSERT_EQ(found.accelerators, most) << first;
        ASSERT_EQ(static_cast<uint64_t>(found.headroom + 1e-9), most);
        ASSERT_FALSE(found.at_least);
        ASSERT_EQ(found.limit, Limit::kStorage);
      }
    }
  }
}

TEST(Capacity, SaturatedStorageTakesTwoMoreCounts) {
  EXPECT_EQ(Search(Serving(12.4), 1).size(), 3);
}

TEST(Capacity, ClaimsNoLimitThatItDidNotReach) {
  const std::vector<Trial> trials = Search(Serving(500), 1, 19);
  const Capacity memory = ConcludeSearch(trials, 256);
  EXPECT_EQ(std::tuple(memory.accelerators, memory.at_least, memory.limit),
            std::tuple(19, true, Limit::kMemory));
  EXPECT_EQ(std::ranges::count_if(trials, [](const Trial& trial) { return trial.headroom > 0; }),
            2);

  const Capacity ceiling = ConcludeSearch(Search(Serving(500), 1), 256);
  EXPECT_EQ(std::tuple(ceiling.accelerators, ceiling.at_least), std::tuple(256, true));

  const Capacity unfinished = ConcludeSearch(std::span(trials).first(1), 256);
  EXPECT_EQ(std::tuple(unfinished.accelerators, unfinished.at_least, unfinished.limit),
            std::tuple(1, true, Limit::kNotFound));
}

}  // namespace
}  // namespace pqfeed
