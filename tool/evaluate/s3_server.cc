#include "evaluate/s3_server.h"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <vector>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "common/statistics.h"
#include "common/text.h"
#include "evaluate/loopback.h"
#include "io/path.h"
#include "io/stores/stores.h"
#include "io/text.h"

namespace pqfeed {
namespace {

constexpr std::chrono::seconds kWarmUp(14);
constexpr uint64_t kStartNanoseconds = 90'000'000'000;

/// Waits for its input to end, which it does however we die, and then cleans up in our place.
constexpr const char* kWatchdogScript =
    R"(read -r _; kill -KILL "$1"; shift; rm -rf -- "$@" || { sleep 1; rm -rf -- "$@"; })";

std::string FindWeed() {
  const char* path = std::getenv("PATH");
  for (const std::string& folder : Split(path == nullptr ? "" : path, ':')) {
    if (const std::string program = JoinPath(folder, "weed"); access(program.c_str(), X_OK) == 0) {
      return std::filesystem::absolute(program);
    }
  }
  Fail(ErrorKind::kNotFound,
       "the s3 backend needs SeaweedFS, and 'weed' is not on PATH: use ./run, or install seaweedfs "
       "from conda-forge");
}

std::string RandomKey() {
  std::random_device random;
  return Cat("k", random(), random(), random());
}

/// All are held until the last is chosen, so that they differ.
std::vector<uint16_t> FreePorts(size_t count) {
  std::vector<Descriptor> held;
  std::vector<uint16_t> ports;
  while (ports.size() < count) {
    ports.push_back(BindToFreePort(held.emplace_back(NewSocket())));
  }
  return ports;
}

/// In a session of its own, so that Ctrl-C reaches us alone and we end things in order.
pid_t Spawn(std::vector<std::string> words, std::vector<std::string> environment, int input,
            const std::string& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t child = -1;
  const int code = posix_spawn(&child, words[0].c_str(), &actions, &attributes,
                               Pointers(words).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    FailSystem(code, words[0], "start");
  }
  return child;
}

void End(pid_t& child) {
  if (child > 0) {
    kill(child, SIGKILL);
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  child = -1;
}

std::string LastLine(const std::string& path) {
  std::ifstream log(path);
  std::string last;
  for (std::string line; std::getline(log, line);) {
    if (line.starts_with('F')) {  // a fatal error, which a dump of the stacks follows
      return line;
    }
    last = line;
  }
  return last;
}

/// Once it has a volume, SeaweedFS holds writes back until it is 15 seconds old. The first probe
/// makes the volume and the second sits that out, so that no one's figures or time-outs have to.
void WaitUntilWritable(const std::string& bucket, const S3Options& options) {
  const std::shared_ptr<Store> store = OpenS3Store(bucket, {.s3 = options});
  const std::string address = JoinPath(bucket, "probe");
  const std::vector<std::byte> content(4096);
  for (int round = 0; round < 2; ++round) {
    if (round > 0) {
      SleepOrCancel(kWarmUp);
    }
    const std::unique_ptr<NewFile> probe = store->Create(address);
    probe->Append(content);
    probe->Commit();
    store->Remove(address);
  }
}

}  // namespace

S3Server::S3Server(const std::string& parent_folder) : address_("s3://pqfeed") {
  const std::string weed = FindWeed();
  std::string folder =
      JoinPath(std::filesystem::absolute(parent_folder).string(), "pqfeed-s3-XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) {
    FailSystem(errno, parent_folder, "make a folder for the S3 server");
  }
  data_folder_ = folder;
  leftovers_ = {folder};
  try {
    port_ = Start(weed);
    WaitUntilListening(port_);
    MakeS3Bucket(address_, options_);
    WaitUntilWritable(address_, options_);
  } catch (...) {
    Stop();
    throw;
  }
}

S3Server::~S3Server() { Stop(); }

void S3Server::RequireProgram() { FindWeed(); }

void S3Server::AddLatency() {
  relay_.emplace(port_);
  options_.endpoint_url = Cat("http://127.0.0.1:", relay_->port());
}

double S3Server::CpuSeconds() const {
  // While a child measures, this process does next to nothing but relay.
  const double relay_s = relay_ ? Seconds(ProcessCpuNanoseconds()) : 0;
  clockid_t clock{};
  return relay_s + (clock_getcpuclockid(server_, &clock) == 0 ? Seconds(ReadClock(clock)) : 0);
}

uint16_t S3Server::Start(const std::string& weed) {
  // From its own folder, so that it finds no one's configuration and its sockets' paths are short.
  std::vector<std::string> words = {"/bin/sh",
                                    "-c",
                                    R"(cd "$0" && exec "$@")",
                                    data_folder_,
                                    weed,
                                    "server",
                                    "-dir=.",
                                    "-ip=127.0.0.1",
                                    "-ip.bind=127.0.0.1",
                                    "-master.telemetry=false",
                                    "-master.volumeSizeLimitMB=4096",
                                    "-volume.max=1000",
                                    "-volume.minFreeSpace=64MiB",
                                    "-filer.localSocket=filer.sock",
                                    "-s3",
                                    "-s3.ip.bind=127.0.0.1",
                                    "-s3.port.iceberg=0",
                                    "-s3.localSocket=s3.sock"};
  constexpr std::array kParts = {"s3", "master", "volume", "filer"};
  const std::vector<uint16_t> ports = FreePorts(2 * kParts.size());
  for (size_t i = 0; i < kParts.size(); ++i) {
    words.push_back(Cat("-", kParts[i], ".port=", ports[2 * i]));
    words.push_back(Cat("-", kParts[i], ".port.grpc=", ports[2 * i + 1]));
    // No flag moves these sockets out of /tmp.
    leftovers_.push_back(Cat("/tmp/seaweedfs-", kParts[i], "-grpc-", ports[2 * i + 1], ".sock"));
  }
  // A proxy that the user's variables name could not reach this server. Children inherit this.
  const std::string direct = Variable("no_proxy", "NO_PROXY");
  if (direct != "*") {
    setenv("no_proxy", Cat(direct, direct.empty() ? "" : ",", "127.0.0.1").c_str(), 1);
  }
  options_ = {.endpoint_url = Cat("http://127.0.0.1:", ports[0]),
              .region = "us-east-1",
              .access_key_id = RandomKey(),
              .secret_access_key = RandomKey()};

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    FailSystem(errno, weed, "start");
  }
  const Descriptor watched(ends[0]);
  lifeline_ = Descriptor(ends[1]);
  server_ =
      Spawn(words,
            {"HOME=" + data_folder_, "TMPDIR=" + data_folder_, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1",
             "AWS_ACCESS_KEY_ID=" + options_.access_key_id,
             "AWS_SECRET_ACCESS_KEY=" + options_.secret_access_key},
            watched.get(), JoinPath(data_folder_, "log"));
  words = {"/bin/sh", "-c", kWatchdogScript, "pqfeed-s3-watchdog", Cat(server_)};
  words.insert(words.end(), leftovers_.begin(), leftovers_.end());
  watchdog_ = Spawn(words, {Cat("PATH=", std::getenv("PATH"), ":/usr/bin:/bin")}, watched.get(),
                    "/dev/null");
  return ports[0];
}

void S3Server::WaitUntilListening(uint16_t port) {
  const uint64_t deadline = NowNanoseconds() + kStartNanoseconds;
  do {
    SleepOrCancel(std::chrono::milliseconds(50));
    siginfo_t ended{};
    waitid(P_PID, server_, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0 || NowNanoseconds() > deadline) {
      Fail(ErrorKind::kIo, "SeaweedFS did not start: ", LastLine(JoinPath(data_folder_, "log")));
    }
  } while (!ConnectToPort(NewSocket(), port));
}

void S3Server::Stop() {
  // Its data is thrown away, so there is nothing for an orderly shutdown to save.
  relay_.reset();
  End(watchdog_);
  End(server_);
  std::error_code ignored;
  for (const std::string& path : leftovers_) {
    std::filesystem::remove_all(path, ignored);
  }
}

}  // namespace pqfeed
