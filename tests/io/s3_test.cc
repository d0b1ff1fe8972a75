#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <thread>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"
#include "io/http/response.h"
#include "io/http/retry.h"
#include "io/http/timing.h"
#include "io/local/posix.h"
#include "io/store.h"
#include "io/stores/s3_endpoint.h"
#include "support/files.h"

namespace pqfeed {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;

/// Serves ranges of one object on loopback, and holds its answers back while told to.
class RangeServer {
 public:
  RangeServer() : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(listener_.get(), generic, size) | listen(listener_.get(), 512) |
                  getsockname(listener_.get(), generic, &size),
              0);
    setenv("no_proxy", "*", 1);
    options.s3 = {.endpoint_url = Cat("http://127.0.0.1:", ntohs(address.sin_port)),
                  .access_key_id = "key",
                  .secret_access_key = "secret",
                  .retries = 0};
    accepting_ = std::jthread([this] {
      for (int peer = 0; (peer = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
        serving_.emplace_back([this, peer] { Serve(Descriptor(peer)); });
      }
    });
  }
  ~RangeServer() {
    Hold(false);
    shutdown(listener_.get(), SHUT_RDWR);
  }
  RangeServer(const RangeServer&) = delete;
  RangeServer& operator=(const RangeServer&) = delete;

  void Hold(bool held) {
    const std::lock_guard lock(mutex_);
    held_ = held;
    changed_.notify_all();
  }
  /// The offsets asked for, sorted, once there are this many.
  std::vector<uint64_t> AwaitRequests(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return offsets_.size() >= count; });
    std::ranges::sort(offsets_);
    return offsets_;
  }

  const std::string content = RandomBytes(1'000'000);
  const FileInfo info{.path = "s3://bucket/key", .size = content.size(), .etag = "tag"};
  StorageOptions options;

 private:
  void Serve(const Descriptor& peer) {
    std::string request(4096, '\0');
    while (recv(peer.get(), request.data(), request.size(), 0) > 0) {
      char* dash = nullptr;
      const uint64_t first = std::strtoull(&request[request.find("bytes=") + 6], &dash, 10);
      const uint64_t size = std::strtoull(dash + 1, nullptr, 10) + 1 - first;
      {
        std::unique_lock lock(mutex_);
        offsets_.push_back(first);
        changed_.notify_all();
        changed_.wait(lock, [&] { return !held_; });
      }
      const std::string answer =
          Cat("HTTP/1.1 206 OK\r\nContent-Length: ", size, "\r\nContent-Range: bytes ", first, "-",
              first + size - 1, "/", content.size(), "\r\n\r\n", content.substr(first, size));
      send(peer.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
    }
  }

  Descriptor listener_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool held_ = false;
  std::vector<uint64_t> offsets_;
  std::list<std::jthread> serving_;
  std::jthread accepting_;
};

class S3Reads : public testing::Test {
 protected:
  std::unique_ptr<PendingRead> Start(uint64_t offset, size_t size) {
    return file->StartRead(offset, std::as_writable_bytes(std::span(out)).subspan(offset, size));
  }

  RangeServer server;
  std::shared_ptr<Store> store = OpenStore(server.info.path, server.options);
  std::shared_ptr<File> file = store->Open(server.info);
  std::string out = std::string(server.content.size(), '?');
};

TEST_F(S3Reads, ThousandsQueueAndTheFirstAreInFlightWithNobodyWaiting) {
  server.Hold(true);
  const size_t depth = store->costs().depth;
  std::vector<std::unique_ptr<PendingRead>> reads;
  for (uint64_t offset = 0; offset < out.size(); offset += 500) {
    reads.push_back(Start(offset, 500));
  }
  const std::vector<uint64_t> offsets = server.AwaitRequests(depth);
  EXPECT_EQ(offsets.size(), depth);
  EXPECT_EQ(offsets.back(), (depth - 1) * 500);
  server.Hold(false);
  for (const auto& read : reads) {
    read->Wait();
  }
  file->CheckUnchanged();
  EXPECT_TRUE(out == server.content);
  const IoStats stats = store->stats();
  EXPECT_EQ(std::tuple(stats.reads, stats.bytes, stats.requests.at("HEAD")),
            std::tuple(2000, out.size(), 0));
}

TEST_F(S3Reads, ADroppedReadIsNotSentOrElseNotWritten) {
  server.Hold(true);
  const size_t depth = store->costs().depth;
  std::vector<std::unique_ptr<PendingRead>> reads;
  reads.reserve(depth + 100);
  for (size_t i = 0; i < depth + 100; ++i) {
    reads.push_back(Start(i, i % 2 == 0 ? 10 : 500'000));
  }
  server.AwaitRequests(depth);
  while (!reads.empty()) {
    reads.pop_back();
  }
  server.Hold(false);
  Start(999'999, 1)->Wait();
  file.reset();
  store.reset();
  EXPECT_EQ(out.find_first_not_of('?'), 999'999);
  EXPECT_EQ(server.AwaitRequests(depth + 1).size(), depth + 1);
}

TEST_F(S3Reads, AnInterruptedWaitCanBeTakenUpAgain) {
  server.Hold(true);
  const auto read = Start(5, 100);
  {
    const std::atomic<bool> interrupted = true;
    const CancelScope scope(&interrupted);
    EXPECT_ERROR(read->Wait(), kCancelled, "interrupted");
  }
  server.Hold(false);
  read->Wait();
  EXPECT_EQ(out.substr(5, 100), server.content.substr(5, 100));
  Start(7, 0)->Wait();
  EXPECT_ERROR(file->StartRead(999'999, std::as_writable_bytes(std::span(out))), kCorrupt,
               "past the end");
  EXPECT_EQ(store->stats().reads, 1);
}

TEST_F(S3Reads, AChangeIsThrownByEveryWaitAndEveryLaterCall) {
  file = store->Open({.path = server.info.path, .size = 999});
  const auto read = Start(0, 10);
  EXPECT_ERROR(read->Wait(), kChanged, "had 999 bytes and now has 1000000");
  EXPECT_ERROR(read->Wait(), kChanged, "had 999 bytes");
  EXPECT_ERROR(file->CheckUnchanged(), kChanged, "had 999 bytes");
  EXPECT_EQ(out.find_first_not_of('?'), out.npos);
}

// ShutDownS3 is for good, and so is tried in the child.
TEST_F(S3Reads, AForkedChildReadsThroughItsOwnStoreUntilItShutsDown) {
  server.Hold(true);
  auto parents = Start(0, 100);
  server.AwaitRequests(1);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_ERROR(parents->Wait(), kUsage, "forked");
    parents.reset();
    store = OpenStore(server.info.path, server.options);
    file = store->Open(server.info);
    EXPECT_EQ(ReadString(*file, 9, 50), server.content.substr(9, 50));
    std::vector<std::unique_ptr<PendingRead>> reads(5000);
    std::ranges::generate(reads, [&] { return Start(0, 1'000'000); });
    ShutDownS3();
    EXPECT_ERROR(reads.back()->Wait(), kCancelled, "shut down");
    EXPECT_ERROR(Start(0, 1), kCancelled, "shut down");
    EXPECT_ERROR(OpenStore(server.info.path, server.options), kCancelled, "shut down");
    _exit(HasFailure() ? 1 : 0);
  }
  server.Hold(false);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  parents->Wait();
  EXPECT_EQ(out.substr(0, 100), server.content.substr(0, 100));
}

TEST(HttpTiming, DepthFollowsTheLeastLatencyAndTheDescriptors) {
  HttpTiming timing(2, 512);
  timing.Record({.latency = 30 * kMillisecond});
  const StorageCosts far = timing.costs();
  timing.Record({.latency = kMillisecond / 2});
  timing.Record({.latency = 900 * kMillisecond});
  const StorageCosts near = timing.costs();
  EXPECT_EQ(std::pair(far.depth, near.depth), (std::pair<size_t, size_t>(256, 8)));
  EXPECT_LE(near.read_ahead_bytes * 4, far.read_ahead_bytes);
  EXPECT_FALSE(near.cached);

  HttpTiming few_descriptors(2, 20);
  few_descriptors.Record({.latency = 30 * kMillisecond});
  EXPECT_EQ(few_descriptors.costs().depth, 20);
}

TEST(HttpTiming, LatenessIsRelativeAndDuplicatesAreRationed) {
  HttpTiming timing(2, 512);
  for (int i = 0; i < 16; ++i) {
    EXPECT_EQ(timing.patience(), 1000 * kMillisecond);
    timing.Record({30 * kMillisecond, 30 * kMillisecond, 4 * kMiB, 80 * kMillisecond});
  }
  EXPECT_EQ(timing.patience(), 100 * kMillisecond);
  EXPECT_TRUE(timing.IsCrawling(kMiB, 200 * kMillisecond, 3 * kMiB));
  EXPECT_FALSE(timing.IsCrawling(8 * kMiB, 200 * kMillisecond, 8 * kMiB));
  int allowed = 0;
  for (int i = 0; i < 100; ++i) {
    allowed += timing.MayDuplicate(kMillisecond, 8 * kMiB) ? 1 : 0;
  }
  EXPECT_EQ(allowed, 8);
  EXPECT_TRUE(timing.MayDuplicate(1000 * kMillisecond, 8 * kMiB));

  HttpTiming saturated(2, 512);
  saturated.Record({kMillisecond, kMillisecond});
  saturated.Record({400 * kMillisecond, 400 * kMillisecond, 8 * kMiB, kMillisecond});
  EXPECT_FALSE(saturated.MayDuplicate(NowNanoseconds(), 8 * kMiB));
  EXPECT_TRUE(saturated.MayDuplicate(NowNanoseconds(), 256 * kKiB));
  EXPECT_TRUE(saturated.MayDuplicate(NowNanoseconds() + 5000 * kMillisecond, 8 * kMiB));

  HttpTiming slow(2, 512);
  slow.Record({8000 * kMillisecond, 8000 * kMillisecond});
  EXPECT_EQ(slow.patience(), 24'000 * kMillisecond);
}

TEST(HttpTiming, TheStragglersOfABurstAreNotJudgedByItsQueue) {
  HttpTiming timing(2, 512);
  timing.Record({.latency = 40 * kMillisecond, .wait = 40 * kMillisecond});
  std::list<HttpTiming::InFlight> burst;
  for (int i = 0; i < 64; ++i) {
    burst.emplace_back(timing);
  }
  while (burst.size() > 1) {
    if (burst.size() == 8) {
      EXPECT_GT(timing.patience(), 1000 * kMillisecond);
    }
    timing.Record({40 * kMillisecond, 400 * kMillisecond, 0, 0, burst.back().among()});
    burst.erase(std::prev(burst.end(), 2));
  }
  EXPECT_EQ(timing.patience(), 120 * kMillisecond);
}

TEST(S3Url, NamesTheBucketInTheHostWhereItCan) {
  const auto url = [](const char* endpoint, std::optional<bool> path_style, const char* address,
                      const char* region = "eu-west-1") {
    return S3Url(endpoint, path_style, region, BucketAddress(address));
  };
  EXPECT_EQ(url("", {}, "s3://b/a b/..=+"), "https://b.s3.eu-west-1.amazonaws.com/a%20b/..%3D%2B");
  EXPECT_ERROR(url("", {}, "s3://b/a/../k"), kUsage, "between slashes");
  EXPECT_EQ(url("", {}, "s3://b.c/k"), "https://s3.eu-west-1.amazonaws.com/b.c/k");
  EXPECT_EQ(url("", true, "s3://b", "cn-north-1"), "https://s3.cn-north-1.amazonaws.com.cn/b");
  EXPECT_EQ(url("", {}, "s3://b/k", "eusc-de-east-1"),
            "https://b.s3.eusc-de-east-1.amazonaws.eu/k");
  EXPECT_EQ(url("http://h:1/p", {}, "s3://b/k"), "http://h:1/p/b/k");
  EXPECT_EQ(url("http://h:1", false, "s3://b/k"), "http://b.h:1/k");
  EXPECT_EQ(url("http://127.0.0.1:1", false, "s3://b/k"), "http://127.0.0.1:1/b/k");
}

TEST(S3Addresses, SecretsAreLeftOutAndOtherSchemesRefused) {
  const S3Options options{.endpoint_url = "http://user:pass/word@127.0.0.1:9/?token=1"};
  EXPECT_EQ(S3Endpoint(options), "http://127.0.0.1:9");
  EXPECT_EQ(S3Endpoint({.endpoint_url = "127.0.0.1:9"}), "https://127.0.0.1:9");
  EXPECT_ERROR(S3Endpoint({.endpoint_url = "ftp://127.0.0.1"}), kUsage, "http://host:port");
  EXPECT_ERROR(OpenStore("ftp://b/p", {}), kUsage, "ftp:// is not supported");
  const std::string error =
      Thrown([&] { OpenStore("s3://key:hunter2@b/p", {.s3 = options}); }, ErrorKind::kUsage);
  EXPECT_TRUE(error.starts_with("an S3 address") && error.find("hunter2") == error.npos) << error;
}

TEST(S3Time, IsTheSameFromAListingAndFromHead) {
  EXPECT_EQ(ParseTime("2024-01-01T00:00:01.999Z"), 1'704'067'201'000'000'000);
  EXPECT_EQ(ParseTime("Mon, 01 Jan 2024 00:00:01 GMT"), 1'704'067'201'000'000'000);
  EXPECT_EQ(ParseTime(""), 0);
}

TEST(RetryDelay, AnOutageOfTenMinutesIsWaitedOutAndAWrongAnswerIsNot) {
  using std::chrono::seconds;
  const RetryPolicy usual{S3Options().retries, PatienceFor(S3Options().retries)};
  for (const Failure failure : {Failure::kUnreachable, Failure::kOutage, Failure::kRateLimit}) {
    EXPECT_EQ(RetryDelay(failure, usual, 99, seconds(600), {}, 1), seconds(10));
    EXPECT_EQ(RetryDelay(failure, usual, 99, seconds(300), seconds(300), 0), seconds(305));
    EXPECT_FALSE(RetryDelay(failure, usual, 99, seconds(720), {}, 0));
    EXPECT_FALSE(RetryDelay(failure, {7, PatienceFor(7)}, 7, {}, {}, 0));
  }
  EXPECT_FALSE(RetryDelay(Failure::kPassing, usual, 8, {}, {}, 0));
}

TEST(Addresses, HaveARootAndAPublicForm) {
  const auto root = [](std::string_view path) { return path.substr(0, RootLength(path)); };
  EXPECT_EQ(root("/a/b"), "/");
  EXPECT_EQ(root("s3://b/k/"), "s3://b/");
  EXPECT_EQ(root("hf://datasets/a/b@v1/c/"), "hf://datasets/a/b@v1/");
  EXPECT_EQ(root("hf://datasets/a/b@refs/pr/1/c/"), "hf://datasets/a/b@refs/pr/1/");
  EXPECT_EQ(PublicAddress("https://u:p@h/a@b?c=/@#d"), "https://h/a@b");
  EXPECT_EQ(PublicAddress("s3://b/part-?.parquet"), "s3://b/part-?.parquet");
  EXPECT_EQ(PublicAddress("a/https://b?c"), "a/https://b?c");
}

TEST(RetryDelay, GrowsWithJitterAndEnds) {
  const auto delay = [](uint64_t retries, double chance) {
    return RetryDelay(Failure::kPassing, {8}, retries, {}, {}, chance);
  };
  EXPECT_EQ(delay(0, 0), std::chrono::milliseconds(25));
  EXPECT_EQ(delay(0, 1), std::chrono::milliseconds(50));
  EXPECT_EQ(delay(3, 1), std::chrono::milliseconds(400));
  EXPECT_EQ(delay(7, 1), std::chrono::seconds(2));
  EXPECT_FALSE(delay(8, 0));
  EXPECT_EQ(RetryDelay(Failure::kPassing, {100}, 99, {}, {}, 1), std::chrono::seconds(2));
  EXPECT_FALSE(RetryDelay(Failure::kPassing, {8}, 1, std::chrono::seconds(21), {}, 0));
  EXPECT_FALSE(RetryDelay(Failure::kFinal, {8}, 0, {}, {}, 0));
  EXPECT_FALSE(RetryDelay(Failure::kUnreachable, {8}, 1, {}, {}, 0));
}

}  // namespace
}  // namespace pqfeed
