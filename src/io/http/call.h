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

#include "io/http/response.h"
#include "io/store.h"

namespace pqfeed {

/// The one version of an object that its reads may see. Thread-safe.
class ObjectVersion {
 public:
  explicit ObjectVersion(FileInfo info);

  const FileInfo& info() const { return info_; }
  /// The listed one; where a listing gave none, that of the first response.
  std::string version();
  /// Whether a response that names this version, or none, is of this one.
  bool Accept(std::string_view version);
  /// Returns the error that RequireUnchanged throws from now on.
  Error MarkChanged(std::string_view how);
  void RequireUnchanged();

 private:
  const FileInfo info_;
  std::mutex mutex_;
  std::string version_;
  std::optional<Error> change_;
};

enum class HttpVerb {
  kGet,  // a range of an object
  kHead,
  kProbe,  // a GET of an object's first byte, for its headers
  kList,   // a GET of a document
  kPut,
  kPost,
  kDelete,
};

/// What is asked of a store.
struct HttpCall {
  HttpVerb verb = HttpVerb::kGet;
  /// In the user's terms and without secrets, since errors name it.
  std::string address;
  /// Completes "cannot" in an error. Not for kGet.
  std::string action;
  /// Encoded, and without the question mark.
  std::string query;
  std::string body;
  /// What the service starts from.
  HttpRequest request;
  /// Whether a redirect is the answer, and not to be followed.
  std::function<bool(const HttpResponse&)> stops_at;
  /// Says what is wrong with a 2xx response, which makes it a passing failure; empty if nothing is.
  /// Called on another thread, but never once the request has been cancelled.
  std::function<std::string(const HttpResponse&)> check;
  /// Where fewer than the options allow are wanted.
  uint32_t most_retries = UINT32_MAX;
  bool may_wait_out_outages = true;

  // For kGet.
  std::shared_ptr<ObjectVersion> object;
  uint64_t offset = 0;
  std::span<std::byte> out;
};

/// A call, and where its maker and the thread that serves it meet. Thread-safe.
class CallState {
 public:
  explicit CallState(HttpCall call) : call_(std::move(call)) {}

  const HttpCall& call() const { return call_; }

  /// Throws what the request failed with. Honours CancelScope.
  const HttpResponse& Wait();
  void OnDone(std::function<void()> done);
  /// Once this returns, neither the destination nor `check` is used again.
  void Cancel();
  bool cancelled() const { return cancelled_; }

  /// Copies to `position` in the destination, unless the request has been cancelled.
  void Write(uint64_t position, std::string_view bytes);
  std::string Check(const HttpResponse& response);
  /// Only the first outcome counts.
  void Finish(HttpResponse response, std::exception_ptr error);

 private:
  const HttpCall call_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::atomic<bool> cancelled_ = false;
  bool done_ = false;
  std::function<void()> on_done_;
  HttpResponse response_;
  std::exception_ptr error_;
};

}  // namespace pqfeed
