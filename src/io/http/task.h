#pragma once

#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <optional>

#include "io/http/attempt.h"

namespace pqfeed {

/// Sees one request through: sends it, sends it again beside an attempt that is late or after one
/// that failed, and finishes it. For its loop's thread.
class HttpTask {
 public:
  HttpTask(HttpSession& session, HttpLoop& loop, std::shared_ptr<CallState> request);

  /// Does what is due. To be called at once, and then every few milliseconds until it is finished.
  void Advance(uint64_t now);
  /// Ends the attempts, then hands on the outcome.
  void Finish(HttpResponse response, std::exception_ptr error);
  bool finished() const { return finished_; }

 private:
  void Step(uint64_t now);
  /// Null while it is being fetched. Throws what that failed with.
  std::shared_ptr<const Credential> CurrentCredential();
  void Send(std::shared_ptr<const Credential> credential);
  void SendIfPossible(uint64_t now);
  /// The server has refused a credential, and `credential` is no better.
  void OnNoBetter(const Credential& credential, uint64_t now);
  void DuplicateIfLate(uint64_t now);
  void OnEnd(HttpAttempt& attempt, const std::optional<HttpProblem>& problem);
  void Drop(const HttpAttempt& attempt);
  /// Throws if there is to be no other attempt.
  void PlanRetry(const HttpProblem& problem, uint64_t now);
  std::string Describe(const HttpProblem& problem) const;
  [[noreturn]] void GiveUp(const HttpProblem& problem) const;

  HttpSession& session_;
  HttpLoop& loop_;
  const std::shared_ptr<CallState> request_;
  const uint32_t allowed_retries_;
  uint64_t filled_ = 0;
  std::list<HttpAttempt> attempts_;
  uint64_t sent_ = 0;
  /// When to send, once no attempt is left.
  uint64_t send_at_;
  /// Failures since the last good progress, and when the first of them was.
  uint64_t failures_ = 0;
  uint64_t failing_since_ = 0;
  /// Those among them that were kPassing, where outages are waited out.
  uint64_t wrong_answers_ = 0;
  /// Where a redirect has led; empty for the service's own URL.
  std::string location_;
  int redirects_ = 0;
  /// The next attempt does, and so is no retry.
  bool follows_redirect_ = false;
  int moves_ = 0;
  /// New credentials that were tried since the last other failure.
  int renewals_ = 0;
  bool waited_ = false;
  std::shared_ptr<const Credential> last_credential_;
  /// How the server refused the last credential. That stands unless another turns up.
  std::optional<HttpProblem> refused_;
  bool finished_ = false;
};

}  // namespace pqfeed
