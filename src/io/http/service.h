#pragma once

#include <string>
#include <utility>

#include "io/http/call.h"
#include "io/http/credentials.h"

namespace pqfeed {

/// What a kind of store adds to HTTP: its URLs, its signatures, how it pins a version, and what its
/// refusals mean. This one sends a call's request as it is. Thread-safe. It is called on the
/// client's threads, and so must not block.
class Service {
 public:
  /// `endpoint` is for messages, and may be empty.
  explicit Service(std::string endpoint = "") : endpoint_(std::move(endpoint)) {}
  virtual ~Service() = default;

  const std::string& endpoint() const { return endpoint_; }

  /// Null if the call needs none. They live as long as the service.
  virtual Credentials* CredentialsFor(const HttpCall& /*call*/) { return nullptr; }
  /// Completes the call's request, which has its method and its Range.
  virtual void Prepare(const HttpCall& /*call*/, const Credential& /*credential*/,
                       HttpRequest& /*request*/) {}
  /// For a response that is not 2xx.
  virtual HttpProblem Explain(const HttpCall& /*call*/, const HttpRequest& /*sent*/,
                              const HttpResponse& response) {
    return ExplainStatus(response.status);
  }
  /// A new credential was refused as the old one was. Returns whether there is another way to ask.
  virtual bool FallBack(const HttpCall& /*call*/) { return false; }
  /// As FileInfo::etag; empty if the response does not say. Throws if the body is not the object's
  /// stored bytes.
  virtual std::string VersionOf(const FileInfo& /*object*/, const HttpResponse& response) {
    return std::string(BareEtag(response.Header("ETag")));
  }
  /// What the service calls a version.
  virtual std::string_view version_name() const { return "ETag"; }

 private:
  const std::string endpoint_;
};

}  // namespace pqfeed
