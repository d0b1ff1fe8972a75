#include "io/host_cache.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/cancel.h"
#include "base/fail.h"

namespace pqfeed {
namespace {

class HostCacheTest : public testing::Test {
 protected:
  ~HostCacheTest() override { std::filesystem::remove_all(folder_); }

  std::string Get(const std::string& key, const HostCache::Freshness& freshness = {}) {
    return cache_.Get(key, [&] { return Cat(key, ++computed_); }, freshness);
  }

  std::string folder_ = Cat(testing::TempDir(), "host_cache_test_", getpid());
  HostCache cache_{folder_, 64 << 10};
  std::atomic<int> computed_ = 0;
};

TEST_F(HostCacheTest, ComputesOnceForAllWhoAsk) {
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { EXPECT_EQ(Get("a"), "a1"); });
    }
  }
  EXPECT_EQ(Get("b"), "b2");
  EXPECT_EQ(Get("a", {.lifetime = std::chrono::hours(1)}), "a1");
  EXPECT_EQ(Get("a", {.lifetime = std::chrono::hours(0)}), "a3");
  EXPECT_EQ(Get("a", {.accept = [](std::string_view value) { return value != "a3"; }}), "a4");
}

TEST_F(HostCacheTest, ComputesAgainAfterAnyDamage) {
  Get("a");
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder_);
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600));
  for (int place = 0; place < 26; ++place) {
    std::fstream stream(file);
    const int byte = stream.seekg(place).get();
    stream.seekp(place).put(static_cast<char>(byte ^ 1)).flush();
    EXPECT_EQ(Get("a"), Cat("a", place + 2));
  }
}

TEST_F(HostCacheTest, AWaitEndsWithACancelOrTheHoldersStopOrDeath) {
  int ready[2];
  ASSERT_EQ(pipe(ready), 0);
  const pid_t child = fork();
  if (child == 0) {
    cache_.Get("a", [&]() -> std::string { _exit(write(ready[1], "x", 1) == 1 ? pause() : 1); });
  }
  char byte = 0;
  ASSERT_EQ(read(ready[0], &byte, 1), 1);
  {
    const std::atomic<bool> cancelled = true;
    const CancelScope scope(&cancelled);
    EXPECT_THROW(Get("a"), Error);
  }
  kill(child, SIGSTOP);
  EXPECT_EQ(Get("a"), "a1");
  kill(child, SIGKILL);
  EXPECT_EQ(Get("a"), "a2");
  waitpid(child, nullptr, 0);
  close(ready[0]);
  close(ready[1]);
}

TEST_F(HostCacheTest, KeepsToItsSizeAndToItsOwnFiles) {
  std::ofstream(folder_ + "/notes.value") << "mine";
  for (int key = 0; key < 40; ++key) {
    Get(Cat(key));
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 17);
  const HostCache unusable(folder_ + "/notes.value/below", 1 << 20);
  EXPECT_EQ(unusable.Get("a", [] { return "computed"; }), "computed");
  EXPECT_TRUE(std::filesystem::exists(folder_ + "/notes.value"));
}

}  // namespace
}  // namespace pqfeed
