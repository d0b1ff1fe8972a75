#include "io/s3/s3_task.h"

#include <random>

#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"

namespace pqfeed {
namespace {

constexpr size_t kMostAttemptsAtOnce = 3;
constexpr int kMostRegions = 2;
/// An attempt that brought this much has not failed for the count of retries.
constexpr uint64_t kGoodProgress = 64 * kKiB;

double Chance() {
  thread_local std::minstd_rand engine(std::random_device{}());
  return std::uniform_real_distribution<double>()(engine);
}

}  // namespace

S3Task::S3Task(S3Session& session, HttpLoop& loop, std::shared_ptr<S3Request> request)
    : session_(session),
      loop_(loop),
      request_(std::move(request)),
      allowed_retries_(std::min(session.retries(), request_->call().most_retries)),
      send_at_(NowNanoseconds()) {}

void S3Task::Advance(uint64_t now) {
  try {
    if (!finished_) {
      Step(now);
    }
  } catch (...) {
    Finish({}, std::current_exception());
  }
}

void S3Task::Step(uint64_t now) {
  if (request_->cancelled()) {
    if (attempts_.empty() || !IsWorthDraining(*request_, filled_) || attempts_.back().IsLate(now)) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    return;
  }
  if (attempts_.empty()) {
    SendIfPossible(now);
  } else if (attempts_.front().Silence(now) > session_.timeout_ns()) {
    OnEnd(attempts_.front(),
          S3Problem{Failure::kPassing, Cat("nothing came for ", session_.timeout_ns() / 1'000'000,
                                           " ms; for slower storage, raise the S3 timeout")});
  } else {
    DuplicateIfLate(now);
  }
}

void S3Task::SendIfPossible(uint64_t now) {
  if (now < send_at_) {
    return;
  }
  std::shared_ptr<const S3Keys> keys = session_.credentials().Get();
  if (!keys) {
    if (now - send_at_ > session_.timeout_ns()) {
      GiveUp({.cause = "the AWS credential chain has given no answer within the S3 timeout"});
    }
  } else if (refused_ && *keys == refused_->first) {
    GiveUp(refused_->second);
  } else {
    Send(std::move(keys));
  }
}

void S3Task::DuplicateIfLate(uint64_t now) {
  // The late attempt is kept: if storage is simply slow, it is still the first to answer.
  const bool reads = request_->call().verb <= S3Verb::kList;
  if (!reads ||
      attempts_.size() >= std::min<size_t>(kMostAttemptsAtOnce, allowed_retries_ + size_t{1}) ||
      now < send_at_ || failures_ >= allowed_retries_ ||
      (filled_ > 0 && filled_ == request_->call().out.size()) ||
      !std::ranges::all_of(attempts_, [&](S3Attempt& attempt) { return attempt.IsLate(now); })) {
    return;
  }
  std::shared_ptr<const S3Keys> keys = session_.credentials().Get();
  if (keys && session_.timing().MayDuplicate(now, request_->call().out.size() - filled_)) {
    Send(std::move(keys));
    send_at_ = now + 3 * session_.timing().patience();
  }
}

void S3Task::Send(std::shared_ptr<const S3Keys> keys) {
  if (filled_ == request_->call().out.size()) {
    filled_ = 0;  // a response broke off after its last byte, and so was never seen to be whole
  }
  attempts_.emplace_back(session_, loop_, *request_, std::move(keys), filled_,
                         [this](S3Attempt& attempt, const std::optional<S3Problem>& problem) {
                           try {
                             OnEnd(attempt, problem);
                           } catch (...) {
                             Finish({}, std::current_exception());
                           }
                         });
  if (sent_++ > 0) {
    session_.meter().AddRetry();
  }
}

void S3Task::OnEnd(S3Attempt& attempt, const std::optional<S3Problem>& problem) {
  if (!problem || request_->cancelled()) {
    Finish(attempt.TakeResponse(), nullptr);
    return;
  }
  const uint64_t now = NowNanoseconds();
  const bool moved = !problem->region.empty() && problem->region != attempt.region() &&
                     problem->failure == Failure::kFinal;
  const bool progressed = problem->failure == Failure::kPassing &&
                          attempt.delivered_bytes() >= kGoodProgress &&
                          filled_ < request_->call().out.size();
  const S3Keys keys = attempt.keys();
  Drop(attempt);
  if (moved && regions_followed_++ < kMostRegions) {
    session_.FollowRegion(request_->call().address, problem->region);
    send_at_ = now;
  } else if (problem->stale_keys && !refused_ && session_.credentials().Refused(keys)) {
    refused_.emplace(keys, *problem);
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

void S3Task::PlanRetry(const S3Problem& problem, uint64_t now) {
  if (failures_ == 0) {
    failing_since_ = now;
  }
  const auto delay = RetryDelay(problem.failure, failures_++, allowed_retries_,
                                std::chrono::nanoseconds(now - failing_since_), Chance());
  if (!delay && (attempts_.empty() || problem.failure == Failure::kFinal)) {
    GiveUp(problem);
  }
  send_at_ = delay ? now + delay->count() : UINT64_MAX;
}

void S3Task::GiveUp(const S3Problem& problem) const {
  const S3Call& call = request_->call();
  if (problem.kind == ErrorKind::kChanged) {
    throw call.object->MarkChanged(problem.cause);
  }
  const std::string action = call.verb == S3Verb::kGet
                                 ? Cat("read ", call.out.size(), " bytes at offset ", call.offset)
                                 : call.action;
  throw S3Refusal(problem.kind,
                  Cat(call.address, ": cannot ", action, " at ", session_.endpoint_name(),
                      sent_ > 1 ? Cat(" after ", sent_, " attempts") : "", ": ", problem.cause),
                  problem.status);
}

void S3Task::Drop(const S3Attempt& attempt) {
  // Out of the list first, since counting calls the user's function, which may throw.
  std::list<S3Attempt> dropped;
  dropped.splice(
      dropped.end(), attempts_,
      std::ranges::find(attempts_, &attempt, [](const S3Attempt& each) { return &each; }));
  attempt.Count();
}

void S3Task::Finish(S3Response response, std::exception_ptr error) {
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
