#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "io/http/service.h"
#include "io/http/timing.h"
#include "io/meter.h"

namespace pqfeed {

/// What a client takes from the options and the usual variables.
struct ClientSettings {
  /// Throws kUsage for options that cannot work. `ca_file` goes before the usual variables.
  explicit ClientSettings(const StorageOptions& options, const std::string& ca_file = "");

  /// For asking a source of credentials: few retries, and no counting.
  ClientSettings Brief() const;

  HttpSettings http;
  uint64_t timeout_ns;
  RetryPolicy retry;
  Meter::OnRequest on_request;
};

/// What the requests of one client share: settings, counts, and what has been learnt about the
/// endpoint. Thread-safe.
class HttpSession {
 public:
  HttpSession(ClientSettings settings, std::unique_ptr<Service> service);

  /// One request that was sent, whatever came of it. `bytes` are of the object.
  void Count(HttpVerb verb, uint64_t bytes, uint64_t nanoseconds);
  IoStats stats() const;

  /// Until this is called only a rate limit is waited out, so that a wrong address fails soon.
  void ExpectOutages() { expects_outages_ = true; }
  /// A range of an object has arrived, which proves the address and the keys right.
  void NoteRead() { has_read_ = expects_outages_ = true; }
  bool has_read() const { return has_read_; }
  RetryPolicy PolicyFor(const HttpCall& call, Failure failure) const;
  /// No request is to be sent before this time, as the server asked.
  void HoldUntil(uint64_t time);
  uint64_t held_until() const { return held_until_; }
  /// Tells the user, at most once a minute.
  void SayWaiting(const std::string& why);
  /// Tells the user, if they were told of the waiting.
  void SayRecovered(const std::string& address);

  const ClientSettings& settings() const { return settings_; }
  Service& service() { return *service_; }
  size_t most_connections() const { return most_connections_; }
  HttpTiming& timing() { return timing_; }
  /// For opens, retries and the callers' waiting. Requests overlap, and are counted by Count.
  Meter& meter() { return meter_; }
  /// Whether the endpoint has ever answered.
  std::atomic<bool>& answered() { return answered_; }

 private:
  const ClientSettings settings_;
  const std::unique_ptr<Service> service_;
  const size_t most_connections_;
  HttpTiming timing_;
  Meter meter_{nullptr};
  std::array<std::atomic<uint64_t>, static_cast<size_t>(HttpVerb::kDelete) + 1> requests_{};
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> answered_ = false;
  std::atomic<bool> expects_outages_ = false;
  std::atomic<bool> has_read_ = false;
  std::atomic<uint64_t> held_until_ = 0;
  std::atomic<uint64_t> next_notice_at_ = 0;
  std::atomic<bool> said_waiting_ = false;
};

}  // namespace pqfeed
