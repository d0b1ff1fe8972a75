#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/s3/s3_response.h"
#include "io/store.h"

namespace pqfeed {

/// The one version of an object that its reads may see. Thread-safe.
class ObjectVersion {
 public:
  explicit ObjectVersion(FileInfo info);

  const FileInfo& info() const { return info_; }
  /// Without quotes. The listed one; where a listing gave none, that of the first response.
  std::string etag();
  /// Whether a response with this ETag, which may be missing, is of this version.
  bool Accept(std::string_view etag);
  /// Returns the error that RequireUnchanged throws from now on.
  Error MarkChanged(std::string_view how);
  void RequireUnchanged();

 private:
  const FileInfo info_;
  std::mutex mutex_;
  std::string etag_;
  std::optional<Error> change_;
};

enum class S3Verb { kGet, kHead, kList, kPut, kPost, kDelete };

/// What is asked of S3.
struct S3Call {
  S3Verb verb = S3Verb::kGet;
  /// s3://bucket/key, which errors name. For kList, the key is not sent.
  std::string address;
  /// Completes "cannot" in an error. Not for kGet.
  std::string action;
  /// Encoded, and without the question mark.
  std::string query;
  std::string body;
  /// Says what is wrong with a 2xx response, which makes it a passing failure; empty if nothing is.
  /// Called on another thread, but never once the request has been cancelled.
  std::function<std::string(const S3Response&)> check;
  /// Where fewer than the options allow are wanted.
  uint32_t most_retries = UINT32_MAX;

  // For kGet.
  std::shared_ptr<ObjectVersion> object;
  uint64_t offset = 0;
  std::span<std::byte> out;
};

/// A call, and where its maker and the thread that serves it meet. Thread-safe.
class S3Request {
 public:
  explicit S3Request(S3Call call) : call_(std::move(call)) {}

  const S3Call& call() const { return call_; }

  /// Throws what the request failed with. Honours CancelScope.
  const S3Response& Wait();
  void OnDone(std::function<void()> done);
  /// Once this returns, neither the destination nor `check` is used again.
  void Cancel();
  bool cancelled() const { return cancelled_; }

  /// Copies to `position` in the destination, unless the request has been cancelled.
  void Write(uint64_t position, std::string_view bytes);
  std::string Check(const S3Response& response);
  /// Only the first outcome counts.
  void Finish(S3Response response, std::exception_ptr error);

 private:
  const S3Call call_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::atomic<bool> cancelled_ = false;
  bool done_ = false;
  std::function<void()> on_done_;
  S3Response response_;
  std::exception_ptr error_;
};

}  // namespace pqfeed
