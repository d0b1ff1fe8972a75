#include "io/http/session.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/fail.h"
#include "base/machine.h"
#include "io/http/fork_guard.h"

namespace pqfeed {
namespace {

constexpr size_t kMostConnections = 512;
constexpr uint64_t kNoticeIntervalNs = 60'000'000'000;

/// A quarter of the descriptors, which leaves room for a second dataset and for the program.
size_t MostConnections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur / 4, 1, kMostConnections);
}

uint64_t TimeoutNanoseconds(double seconds, std::string_view name) {
  if (!(seconds >= 0.001 && seconds <= 86'400)) {
    Fail(ErrorKind::kUsage, "the ", name, " must be from 0.001 to 86400 seconds");
  }
  return static_cast<uint64_t>(seconds * 1e9);
}

/// libcurl's own file is where it was built or installed, which for a wheel is another machine.
std::string DefaultCaFile() {
  CURL* easy = curl_easy_init();
  const char* own = nullptr;
  curl_easy_getinfo(easy, CURLINFO_CAINFO, &own);
  curl_easy_cleanup(easy);
  for (const char* path :
       {own, "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (path != nullptr && access(path, R_OK) == 0) {
      return path;
    }
  }
  return "";
}

/// In one write, so that the lines of a job's processes do not mix.
void SayOnStandardError(const std::string& text) {
  const std::string line = Cat("pqfeed: ", text, "\n");
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

ClientSettings::ClientSettings(const StorageOptions& options, const std::string& ca_file)
    // Read here and not by libcurl, whose threads would race with a program that sets variables.
    : http{.ca_file = FirstGiven(
               {ca_file, Variable("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")}),
           .http_proxy = Variable("http_proxy", "HTTP_PROXY"),
           .https_proxy = Variable("https_proxy", "HTTPS_PROXY"),
           .no_proxy = Variable("no_proxy", "NO_PROXY"),
           .connect_timeout_ms =
               TimeoutNanoseconds(options.s3.connect_timeout_seconds, "connect timeout") /
               1'000'000},
      timeout_ns(TimeoutNanoseconds(options.s3.timeout_seconds, "timeout")),
      retry{options.s3.retries, PatienceFor(options.wait_out_outages ? options.s3.retries : 0)},
      on_request(options.on_request) {
  if (http.ca_file.empty()) {
    const ForkGuard guard;
    http.ca_file = DefaultCaFile();
  }
}

ClientSettings ClientSettings::Brief() const {
  ClientSettings brief = *this;
  brief.retry = {.retries = std::min<uint32_t>(retry.retries, 3)};
  brief.on_request = nullptr;
  return brief;
}

HttpSession::HttpSession(ClientSettings settings, std::unique_ptr<Service> service)
    : settings_(std::move(settings)),
      service_(std::move(service)),
      most_connections_(MostConnections()),
      timing_(UsableCores(), most_connections_) {}

RetryPolicy HttpSession::PolicyFor(const HttpCall& call, Failure failure) const {
  const bool waits =
      call.may_wait_out_outages && (expects_outages_ || failure == Failure::kRateLimit);
  return {std::min(settings_.retry.retries, call.most_retries),
          waits ? settings_.retry.patience : std::chrono::nanoseconds(0)};
}

void HttpSession::HoldUntil(uint64_t time) {
  for (uint64_t held = held_until_;
       held < time && !held_until_.compare_exchange_weak(held, time);) {
  }
}

void HttpSession::SayWaiting(const std::string& why) {
  const uint64_t now = NowNanoseconds();
  if (uint64_t due = next_notice_at_;
      now >= due && next_notice_at_.compare_exchange_strong(due, now + kNoticeIntervalNs)) {
    said_waiting_ = true;
    const auto minutes = std::chrono::duration_cast<std::chrono::minutes>(settings_.retry.patience);
    SayOnStandardError(
        Cat("warning: waiting for storage, for up to ", minutes.count(), " minutes: ", why));
  }
}

void HttpSession::SayRecovered(const std::string& address) {
  if (said_waiting_.exchange(false)) {
    next_notice_at_ = NowNanoseconds() + kNoticeIntervalNs / 12;
    SayOnStandardError(Cat(address, ": storage answers again"));
  }
}

void HttpSession::Count(HttpVerb verb, uint64_t bytes, uint64_t nanoseconds) {
  ++requests_[static_cast<size_t>(verb)];
  bytes_ += bytes;
  if (verb == HttpVerb::kGet && settings_.on_request) {
    settings_.on_request(bytes, nanoseconds);
  }
}

IoStats HttpSession::stats() const {
  const auto count = [&](HttpVerb verb) { return requests_[static_cast<size_t>(verb)].load(); };
  IoStats stats = meter_.stats();
  stats.reads = count(HttpVerb::kGet) + count(HttpVerb::kProbe);
  stats.bytes = bytes_;
  stats.requests = {
      {"GET", stats.reads}, {"HEAD", count(HttpVerb::kHead)}, {"LIST", count(HttpVerb::kList)}};
  return stats;
}

}  // namespace pqfeed
