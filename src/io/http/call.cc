#include "io/http/call.h"

#include <cstring>
#include <utility>

#include "base/cancel.h"
#include "base/fail.h"

namespace pqfeed {

ObjectVersion::ObjectVersion(FileInfo info) : info_(std::move(info)), version_(info_.etag) {}

std::string ObjectVersion::version() {
  const std::lock_guard lock(mutex_);
  return version_;
}

bool ObjectVersion::Accept(std::string_view version) {
  const std::lock_guard lock(mutex_);
  if (version_.empty()) {
    version_ = version;
  }
  return version.empty() || version == version_;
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

const HttpResponse& CallState::Wait() {
  std::unique_lock lock(mutex_);
  while (!done_) {
    WaitOrCancel(finished_, lock);
  }
  if (error_) {
    std::rethrow_exception(error_);
  }
  return response_;
}

void CallState::OnDone(std::function<void()> done) {
  if (const std::lock_guard lock(mutex_); !done_) {
    on_done_ = std::move(done);
    return;
  }
  done();
}

void CallState::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
}

void CallState::Write(uint64_t position, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (!cancelled_) {
    std::memcpy(call_.out.data() + position, bytes.data(), bytes.size());
  }
}

std::string CallState::Check(const HttpResponse& response) {
  const std::lock_guard lock(mutex_);
  return call_.check && !cancelled_ ? call_.check(response) : "";
}

void CallState::Finish(HttpResponse response, std::exception_ptr error) {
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
