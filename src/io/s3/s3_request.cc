#include "io/s3/s3_request.h"

#include <cstring>
#include <utility>

#include "base/cancel.h"
#include "base/fail.h"

namespace pqfeed {

ObjectVersion::ObjectVersion(FileInfo info) : info_(std::move(info)), etag_(BareEtag(info_.etag)) {}

std::string ObjectVersion::etag() {
  const std::lock_guard lock(mutex_);
  return etag_;
}

bool ObjectVersion::Accept(std::string_view etag) {
  const std::lock_guard lock(mutex_);
  if (etag_.empty()) {
    etag_ = BareEtag(etag);
  }
  return etag.empty() || BareEtag(etag) == etag_;
}

Error ObjectVersion::MarkChanged(std::string_view how) {
  const std::lock_guard lock(mutex_);
  if (!change_) {
    change_.emplace(ErrorKind::kChanged, Cat(info_.path, " changed after it was listed: ", how));
  }
  return *change_;
}

void ObjectVersion::RequireUnchanged() {
  const std::lock_guard lock(mutex_);
  if (change_) {
    throw Error(*change_);
  }
}

const S3Response& S3Request::Wait() {
  std::unique_lock lock(mutex_);
  while (!done_) {
    WaitOrCancel(finished_, lock);
  }
  if (error_) {
    std::rethrow_exception(error_);
  }
  return response_;
}

void S3Request::OnDone(std::function<void()> done) {
  if (const std::lock_guard lock(mutex_); !done_) {
    on_done_ = std::move(done);
    return;
  }
  done();
}

void S3Request::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
}

void S3Request::Write(uint64_t position, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (!cancelled_) {
    std::memcpy(call_.out.data() + position, bytes.data(), bytes.size());
  }
}

std::string S3Request::Check(const S3Response& response) {
  const std::lock_guard lock(mutex_);
  return call_.check && !cancelled_ ? call_.check(response) : "";
}

void S3Request::Finish(S3Response response, std::exception_ptr error) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(done_, true)) {
      return;
    }
    response_ = std::move(response);
    error_ = std::move(error);
  }
  finished_.notify_all();
  if (on_done_) {
    on_done_();
  }
}

}  // namespace pqfeed
