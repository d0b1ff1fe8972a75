#include "io/http/task.h"

#include <random>
#include <utility>

#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"

namespace pqfeed {
namespace {

constexpr size_t kMostAttemptsAtOnce = 3;
constexpr int kMostMoves = 2;
constexpr int kMostRedirects = 10;
constexpr int kMostRenewals = 2;
/// A shorter wait is not worth a message.
constexpr uint64_t kQuietWaitNs = 1'000'000'000;
/// For a call that must not wait out an outage, as the source of its credential may be doing.
constexpr uint64_t kBriefWaitNs = 5'000'000'000;
/// An attempt that brought this much has not failed for the count of retries.
constexpr uint64_t kGoodProgress = 64 * kKiB;

double Chance() {
  thread_local std::minstd_rand engine(std::random_device{}());
  return std::uniform_real_distribution<double>()(engine);
}

}  // namespace

HttpTask::HttpTask(HttpSession& session, HttpLoop& loop, std::shared_ptr<CallState> request)
    : session_(session),
      loop_(loop),
      request_(std::move(request)),
      allowed_retries_(session.PolicyFor(request_->call(), Failure::kPassing).retries),
      send_at_(NowNanoseconds()) {}

void HttpTask::Advance(uint64_t now) {
  try {
    if (!finished_) {
      Step(now);
    }
  } catch (...) {
    Finish({}, std::current_exception());
  }
}

void HttpTask::Step(uint64_t now) {
  if (request_->cancelled()) {
    if (attempts_.empty() || !IsWorthDraining(*request_, filled_) || attempts_.back().IsLate(now)) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    return;
  }
  if (attempts_.empty()) {
    SendIfPossible(now);
  } else if (attempts_.front().Silence(now) > session_.settings().timeout_ns) {
    OnEnd(attempts_.front(),
          HttpProblem{Failure::kOutage,
                      Cat("nothing came for ", session_.settings().timeout_ns / 1'000'000,
                          " ms; for slower storage, raise the timeout")});
  } else {
    DuplicateIfLate(now);
  }
}

std::shared_ptr<const Credential> HttpTask::CurrentCredential() {
  Credentials* credentials = session_.service().CredentialsFor(request_->call());
  return credentials != nullptr ? credentials->Get() : std::make_shared<Credential>();
}

void HttpTask::SendIfPossible(uint64_t now) {
  if (now < send_at_ || (now < session_.held_until() && request_->call().may_wait_out_outages)) {
    return;
  }
  std::shared_ptr<const Credential> credential;
  try {
    credential = CurrentCredential();
  } catch (const HttpRefusal& refusal) {
    // The source's own requests have had their retries.
    PlanRetry({refusal.failure() < Failure::kUnreachable ? Failure::kFinal : Failure::kUnreachable,
               refusal.what(), refusal.kind()},
              now);
  } catch (const Error& error) {
    GiveUp({.cause = error.what(), .kind = error.kind()});
  }
  if (!credential) {
    if (!request_->call().may_wait_out_outages && send_at_ < now && now - send_at_ > kBriefWaitNs) {
      GiveUp({.cause = "the source of its credentials does not answer"});
    }
    return;
  }
  if (refused_ && (credential->SameAs(*last_credential_) || ++renewals_ > kMostRenewals)) {
    OnNoBetter(*credential, now);
    return;
  }
  refused_.reset();
  Send(std::move(credential));
}

void HttpTask::OnNoBetter(const Credential& credential, uint64_t now) {
  const HttpCall& call = request_->call();
  HttpProblem problem = *std::exchange(refused_, std::nullopt);
  // Another process has read these files, so this machine does have a source of credentials.
  if (!credential.doubt.empty() && !session_.has_read() &&
      session_.PolicyFor(call, Failure::kOutage).patience.count() > 0) {
    problem.failure = Failure::kOutage;
    problem.cause += Cat("; ", credential.doubt);
    PlanRetry(problem, now);
  } else if (!session_.service().FallBack(call)) {
    GiveUp(problem);
  }
}

void HttpTask::DuplicateIfLate(uint64_t now) {
  // The late attempt is kept: if storage is simply slow, it is still the first to answer.
  const bool reads = request_->call().verb <= HttpVerb::kList;
  if (!reads ||
      attempts_.size() >= std::min<size_t>(kMostAttemptsAtOnce, allowed_retries_ + size_t{1}) ||
      now < std::max(send_at_, session_.held_until()) || failures_ >= allowed_retries_ ||
      (filled_ > 0 && filled_ == request_->call().out.size()) ||
      !std::ranges::all_of(attempts_, [&](HttpAttempt& attempt) { return attempt.IsLate(now); })) {
    return;
  }
  if (session_.timing().MayDuplicate(now, request_->call().out.size() - filled_)) {
    Send(last_credential_);
    send_at_ = now + 3 * session_.timing().patience();
  }
}

void HttpTask::Send(std::shared_ptr<const Credential> credential) {
  last_credential_ = credential;
  if (filled_ == request_->call().out.size()) {
    filled_ = 0;  // a response broke off after its last byte, and so was never seen to be whole
  }
  attempts_.emplace_back(session_, loop_, *request_, std::move(credential), location_, filled_,
                         [this](HttpAttempt& attempt, const std::optional<HttpProblem>& problem) {
                           try {
                             OnEnd(attempt, problem);
                           } catch (...) {
                             Finish({}, std::current_exception());
                           }
                         });
  if (!std::exchange(follows_redirect_, false) && sent_++ > 0) {
    session_.meter().AddRetry();
  }
}

void HttpTask::OnEnd(HttpAttempt& attempt, const std::optional<HttpProblem>& problem) {
  const HttpCall& call = request_->call();
  if (!problem || request_->cancelled()) {
    if (!problem && waited_) {
      session_.SayRecovered(call.address);
    }
    Finish(attempt.TakeResponse(), nullptr);
    return;
  }
  const uint64_t now = NowNanoseconds();
  const bool progressed = problem->failure != Failure::kFinal &&
                          attempt.delivered_bytes() >= kGoodProgress && filled_ < call.out.size();
  last_credential_ = attempt.credential();
  Drop(attempt);
  Credentials* credentials = session_.service().CredentialsFor(call);
  // Where a redirect led may have failed or expired, so any other problem starts from the top.
  location_ = problem->location;
  redirects_ = location_.empty() ? 0 : redirects_ + 1;
  if (redirects_ > kMostRedirects) {
    GiveUp({.cause = "the redirects do not end"});
  }
  if (!location_.empty()) {
    follows_redirect_ = true;
    send_at_ = now;
  } else if (problem->moved && moves_++ < kMostMoves) {
    send_at_ = now;
  } else if (problem->stale_credential && credentials != nullptr &&
             credentials->Refused(*last_credential_)) {
    refused_ = problem;
    send_at_ = now;
  } else if (progressed && allowed_retries_ > 0) {
    failures_ = 0;
    send_at_ = now;
  } else {
    PlanRetry(*problem, now);
  }
  if (attempts_.empty()) {
    SendIfPossible(now);
  }
}

void HttpTask::PlanRetry(const HttpProblem& problem, uint64_t now) {
  if (failures_ == 0) {
    failing_since_ = now;
    wrong_answers_ = 0;
  }
  renewals_ = 0;
  const uint64_t failing_for = now - std::min(now, failing_since_);
  const std::chrono::nanoseconds least = std::chrono::seconds(problem.wait_seconds);
  const RetryPolicy policy = session_.PolicyFor(request_->call(), problem.failure);
  // A server that comes back may first give a wrong answer, for which the outage left no retries.
  const bool counts_apart = problem.failure == Failure::kPassing && policy.patience.count() > 0;
  const auto delay =
      RetryDelay(problem.failure, policy, counts_apart ? wrong_answers_++ : failures_,
                 std::chrono::nanoseconds(counts_apart ? 0 : failing_for), least, Chance());
  ++failures_;
  if (!delay && (attempts_.empty() || problem.failure == Failure::kFinal)) {
    GiveUp(problem);
  }
  send_at_ = delay ? now + delay->count() : UINT64_MAX;
  if (!delay) {
    return;
  }
  session_.HoldUntil(now + least.count());
  if (problem.failure >= Failure::kUnreachable && policy.patience.count() > 0 &&
      failing_for + delay->count() >= kQuietWaitNs) {
    waited_ = true;
    session_.SayWaiting(Describe(problem));
  }
}

std::string HttpTask::Describe(const HttpProblem& problem) const {
  const HttpCall& call = request_->call();
  std::string cause = problem.cause;
  if (last_credential_) {
    // A server may quote what it was sent. What is shorter would match by chance.
    for (const std::string& secret : {last_credential_->secret, last_credential_->token}) {
      for (size_t at = 0; secret.size() >= 8 && (at = cause.find(secret, at)) != cause.npos; ++at) {
        cause.replace(at, secret.size(), "***");
      }
    }
  }
  const std::string action = call.verb == HttpVerb::kGet
                                 ? Cat("read ", call.out.size(), " bytes at offset ", call.offset)
                                 : call.action;
  const std::string& endpoint = session_.service().endpoint();
  return Cat(call.address, ": cannot ", action, endpoint.empty() ? "" : " at ", endpoint,
             sent_ > 1 ? Cat(" after ", sent_, " attempts") : "", ": ", cause,
             problem.wait_seconds > 0 ? Cat("; it asks to wait ", problem.wait_seconds, " s") : "");
}

void HttpTask::GiveUp(const HttpProblem& problem) const {
  if (const HttpCall& call = request_->call(); problem.kind == ErrorKind::kChanged && call.object) {
    throw call.object->MarkChanged(problem.cause);
  }
  throw HttpRefusal(Describe(problem), problem);
}

void HttpTask::Drop(const HttpAttempt& attempt) {
  // Out of the list first, since counting calls the user's function, which may throw.
  std::list<HttpAttempt> dropped;
  dropped.splice(
      dropped.end(), attempts_,
      std::ranges::find(attempts_, &attempt, [](const HttpAttempt& each) { return &each; }));
  attempt.Count();
}

void HttpTask::Finish(HttpResponse response, std::exception_ptr error) {
  while (!attempts_.empty()) {
    try {
      Drop(attempts_.front());
    } catch (...) {
      error = std::current_exception();
    }
  }
  finished_ = true;
  request_->Finish(std::move(response), std::move(error));
}

}  // namespace pqfeed
