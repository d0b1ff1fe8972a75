#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "io/http/session.h"
#include "io/http/transport.h"

namespace pqfeed {

/// One sending of a request. Of an object it passes on only bytes whose response has been checked.
/// For its loop's thread.
class HttpAttempt {
 public:
  using OnEnd = std::function<void(HttpAttempt&, std::optional<HttpProblem>)>;

  /// For a GET, `filled` is how much of the destination is written. The attempt asks for the rest
  /// and advances it; so may other attempts, since all bring the same version.
  /// `location`, unless empty, is where a redirect has led.
  HttpAttempt(HttpSession& session, HttpLoop& loop, CallState& request,
              std::shared_ptr<const Credential> credential, const std::string& location,
              uint64_t& filled, OnEnd on_end);

  /// Adds it to the session's counts. Call once, when it is over.
  void Count() const;
  /// For how long nothing has been sent or received.
  uint64_t Silence(uint64_t now);
  /// Whether sending it again would probably bring the answer sooner.
  bool IsLate(uint64_t now);

  const std::shared_ptr<const Credential>& credential() const { return credential_; }
  uint64_t delivered_bytes() const { return delivered_bytes_; }
  HttpResponse TakeResponse() { return std::move(response_); }

 private:
  void ReadHeaders();
  void CheckObject();
  bool Receive(std::string_view bytes);
  void Deliver(std::string_view bytes);
  std::optional<HttpProblem> Judge(CURLcode code);
  HttpProblem ExplainTransport(CURLcode code) const;
  HttpProblem ExplainRefusal() const;

  HttpSession& session_;
  const HttpTiming::InFlight in_flight_;
  CallState& request_;
  const std::shared_ptr<const Credential> credential_;
  uint64_t& filled_;
  /// Where in the destination its body begins.
  const uint64_t first_;
  HttpRequest sent_;
  /// A redirect has led it away from the service.
  bool elsewhere_ = false;
  HttpResponse response_;
  std::optional<HttpProblem> problem_;
  /// How many bytes of the object the headers announce; 0 for any other body.
  uint64_t announced_ = 0;
  uint64_t object_bytes_ = 0;
  uint64_t delivered_bytes_ = 0;
  /// A body of no stated length may lack bytes anywhere, which only its end shows. Until then no
  /// other attempt must go on from it.
  bool holds_back_ = false;
  std::string held_back_;
  uint64_t uploaded_bytes_ = 0;
  const uint64_t started_at_;
  uint64_t answered_at_ = 0;
  uint64_t active_at_;
  std::optional<HttpTransfer> transfer_;
};

/// Whether to take the rest of a cancelled request's body, which is cheaper than a new connection.
bool IsWorthDraining(const CallState& request, uint64_t filled);

}  // namespace pqfeed
