#include "io/http/attempt.h"

#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// A page of a listing has at most 1,000 keys of 1 KiB, which XML can make six times as long.
constexpr size_t kLongestDocument = 8 * kMiB;
constexpr uint64_t kDrainBytes = 64 * kKiB;

std::string_view Method(HttpVerb verb) {
  constexpr std::array kMethods = {"GET", "HEAD", "GET", "GET", "PUT", "POST", "DELETE"};
  return kMethods[static_cast<size_t>(verb)];
}

/// The older redirects would turn a write into a GET.
bool IsRedirect(int status, HttpVerb verb) {
  return status == 307 || status == 308 ||
         (status >= 301 && status <= 303 && verb <= HttpVerb::kList);
}

}  // namespace

bool IsWorthDraining(const CallState& request, uint64_t filled) {
  const HttpCall& call = request.call();
  return call.verb == HttpVerb::kGet && call.out.size() - filled <= kDrainBytes;
}

HttpAttempt::HttpAttempt(HttpSession& session, HttpLoop& loop, CallState& request,
                         std::shared_ptr<const Credential> credential, const std::string& location,
                         uint64_t& filled, OnEnd on_end)
    : session_(session),
      in_flight_(session.timing()),
      request_(request),
      credential_(std::move(credential)),
      filled_(filled),
      first_(filled),
      started_at_(NowNanoseconds()),
      active_at_(started_at_) {
  const HttpCall& call = request.call();
  sent_ = call.request;
  sent_.method = Method(call.verb);
  sent_.body = call.body;
  if (call.verb == HttpVerb::kGet) {
    sent_.headers.emplace_back(
        "Range", Cat("bytes=", call.offset + first_, "-", call.offset + call.out.size() - 1));
  } else if (call.verb == HttpVerb::kProbe) {
    sent_.headers.emplace_back("Range", "bytes=0-0");
  }
  session.service().Prepare(call, *credential_, sent_);
  if (!location.empty()) {
    elsewhere_ = OriginOf(location) != OriginOf(sent_.url);
    sent_.url = location;
    if (elsewhere_) {
      sent_.proof = {};
    }
  }
  transfer_.emplace(
      loop, sent_,
      [this](std::string_view bytes) {
        try {
          return Receive(bytes);
        } catch (const std::bad_alloc&) {
          return false;
        }
      },
      [this, on_end = std::move(on_end)](CURLcode code) { on_end(*this, Judge(code)); });
}

void HttpAttempt::ReadHeaders() {
  answered_at_ = NowNanoseconds();
  session_.answered() = true;
  response_ = {.status = transfer_->status(), .url = sent_.url, .headers = transfer_->Headers()};
  if (request_.call().verb == HttpVerb::kGet && response_.status / 100 == 2) {
    try {
      CheckObject();
    } catch (const Error& error) {
      problem_ = {.cause = error.what(), .kind = error.kind()};
    }
  }
}

void HttpAttempt::CheckObject() {
  const HttpCall& call = request_.call();
  Service& service = session_.service();
  const std::string version = service.VersionOf(call.object->info(), response_);
  problem_ = CheckRange(response_, call.offset + first_, call.out.size() - first_,
                        call.object->info().size, announced_);
  holds_back_ = !ParseWholeNumber(response_.Header("Content-Length")) ||
                !response_.Header("Transfer-Encoding").empty();
  // Some servers ignore If-Match. A page that is not the object has a tag of its own, and so the
  // tag is believed only beside a range or the whole.
  const bool is_object = !problem_ || !response_.Header("Content-Range").empty();
  if (is_object && !call.object->Accept(version)) {
    problem_ = ObjectChanged(Cat("its ", service.version_name(), " is different"));
  }
}

bool HttpAttempt::Receive(std::string_view bytes) {
  if (answered_at_ == 0) {
    ReadHeaders();
  }
  active_at_ = NowNanoseconds();
  if (problem_ || (request_.cancelled() && !IsWorthDraining(request_, filled_))) {
    return false;
  }
  if (announced_ == 0) {
    if (request_.call().verb == HttpVerb::kProbe && response_.status == 200 &&
        response_.body.size() + bytes.size() > 1) {
      problem_ = IgnoresRange();
      return false;
    }
    if (response_.body.size() + bytes.size() > kLongestDocument) {
      problem_ = {Failure::kPassing, "the answer is longer than 8 MiB"};
      return false;
    }
    response_.body += bytes;
    return true;
  }
  if (bytes.size() > announced_ - object_bytes_) {
    problem_ = {Failure::kPassing, "the server sent more bytes than the range that it named"};
    return false;
  }
  object_bytes_ += bytes.size();
  if (holds_back_) {
    held_back_.reserve(announced_);
    held_back_ += bytes;
  } else {
    Deliver(bytes);
  }
  return true;
}

void HttpAttempt::Deliver(std::string_view bytes) {
  const uint64_t position = first_ + delivered_bytes_;
  delivered_bytes_ += bytes.size();
  if (position + bytes.size() > filled_) {
    request_.Write(filled_, bytes.substr(filled_ - position));
    filled_ = position + bytes.size();
  }
}

HttpProblem HttpAttempt::ExplainTransport(CURLcode code) const {
  const std::string detail = transfer_->Explain(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    return {.cause = Cat("the server's certificate cannot be verified; SSL_CERT_FILE, or for S3 "
                         "AWS_CA_BUNDLE, names the certificates to trust. ",
                         detail)};
  }
  if (!transfer_->sent()) {
    return {session_.answered() ? Failure::kOutage : Failure::kUnreachable,
            Cat("the endpoint is unreachable. ", detail)};
  }
  return {Failure::kOutage, detail};
}

HttpProblem HttpAttempt::ExplainRefusal() const {
  const HttpCall& call = request_.call();
  const int status = response_.status;
  // Another host's words may quote the signed address that led there.
  HttpProblem problem =
      elsewhere_ ? ExplainStatus(status) : session_.service().Explain(call, sent_, response_);
  if (elsewhere_) {
    problem.cause += Cat(" at ", OriginOf(sent_.url), ", where a redirect led");
  }
  if (call.verb == HttpVerb::kGet && !problem.stale_credential &&
      (status == 404 || status == 412 || status == 416)) {
    return ObjectChanged(status == 404 ? "it was deleted or replaced (404)"
                         : status == 412
                             ? Cat("its ", session_.service().version_name(), " is different")
                             : "it has become shorter");
  }
  if (problem.failure != Failure::kFinal) {
    problem.wait_seconds = std::min<uint64_t>(
        std::max(problem.wait_seconds, transfer_->retry_after_seconds()), 1'000'000);
  }
  const std::string location(response_.Header("Location"));
  if (IsRedirect(status, call.verb) && !location.empty() && !problem.moved) {
    problem.location = ResolveUrl(sent_.url, location);
    if (sent_.url.starts_with("https:") && problem.location.starts_with("http:")) {
      problem = ExplainStatus(status, "", "", "a redirect from https to http is not followed");
    }
  }
  return problem;
}

std::optional<HttpProblem> HttpAttempt::Judge(CURLcode code) {
  if (answered_at_ == 0 && code == CURLE_OK) {
    ReadHeaders();
  }
  if (problem_) {
    return problem_;
  }
  if (code != CURLE_OK) {
    return ExplainTransport(code);
  }
  const HttpCall& call = request_.call();
  const bool stops =
      IsRedirect(response_.status, call.verb) && call.stops_at && call.stops_at(response_);
  if (response_.status / 100 != 2 && !stops) {
    return ExplainRefusal();
  }
  if (object_bytes_ < announced_) {
    return HttpProblem{Failure::kPassing,
                       "the server sent fewer bytes than the range that it named"};
  }
  if (!held_back_.empty()) {
    Deliver(held_back_);
  }
  if (call.verb == HttpVerb::kGet) {
    session_.NoteRead();
  }
  if (std::string complaint = request_.Check(response_); !complaint.empty()) {
    return HttpProblem{Failure::kPassing, std::move(complaint)};
  }
  if (call.verb <= HttpVerb::kList) {
    session_.timing().Record({.latency = transfer_->latency_ns(),
                              .wait = answered_at_ - started_at_,
                              .body_bytes = object_bytes_,
                              .body_time = NowNanoseconds() - answered_at_,
                              .among = in_flight_.among()});
  }
  if (filled_ < call.out.size()) {
    return HttpProblem{Failure::kPassing, "the server sent fewer bytes than were asked for"};
  }
  return std::nullopt;
}

void HttpAttempt::Count() const {
  if (transfer_->sent()) {
    session_.Count(request_.call().verb, object_bytes_, NowNanoseconds() - started_at_);
  }
}

uint64_t HttpAttempt::Silence(uint64_t now) {
  if (!request_.call().body.empty() && transfer_->uploaded_bytes() != uploaded_bytes_) {
    uploaded_bytes_ = transfer_->uploaded_bytes();
    active_at_ = now;
  }
  return now - std::min(now, active_at_);
}

bool HttpAttempt::IsLate(uint64_t now) {
  const HttpTiming& timing = session_.timing();
  return Silence(now) > timing.patience() ||
         (object_bytes_ > 0 && now > answered_at_ &&
          timing.IsCrawling(object_bytes_, now - answered_at_, announced_ - object_bytes_));
}

}  // namespace pqfeed
