#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/http/retry.h"
#include "io/http/transport.h"
#include "io/text.h"
#include "pqfeed/error.h"

namespace pqfeed {

// What responses mean. Nothing here does any I/O.

struct HttpResponse {
  /// Empty if it was not sent.
  std::string_view Header(std::string_view name) const { return FindHeader(headers, name); }
  /// The whole object's size, from Content-Range.
  std::optional<uint64_t> ObjectSize() const;

  int status = 0;
  /// What answered, after any redirects. It may be a secret.
  std::string url;
  HttpHeaders headers;
  /// Not an object's bytes, which go to their destination.
  std::string body;
};

/// Why an attempt was of no use.
struct HttpProblem {
  Failure failure = Failure::kFinal;
  std::string cause;
  ErrorKind kind = ErrorKind::kIo;
  /// Of a response that refuses.
  int status = 0;
  /// How long the server asks to be left alone.
  uint64_t wait_seconds = 0;
  /// Where a redirect leads.
  std::string location;
  /// The service has learnt where else to ask.
  bool moved = false;
  /// A newer credential could help.
  bool stale_credential = false;
};

/// What a call fails with.
class HttpRefusal : public Error {
 public:
  HttpRefusal(const std::string& message, const HttpProblem& problem)
      : Error(problem.kind, message), status_(problem.status), failure_(problem.failure) {}
  /// 0 if the server did not refuse.
  int status() const { return status_; }
  Failure failure() const { return failure_; }

 private:
  int status_;
  Failure failure_;
};

/// For a response that is not 2xx. `code` and `message` are the server's words, and `meaning`
/// replaces what the status usually means.
HttpProblem ExplainStatus(int status, std::string_view code = "", std::string_view message = "",
                          std::string_view meaning = "");
HttpProblem ObjectChanged(std::string how);
HttpProblem IgnoresRange();

/// A server's words, fit for one line of an error message.
std::string Excerpt(std::string_view text);

/// Checks the headers of a 2xx response to a GET for `size` bytes at `offset`, from an object that
/// was listed with `object_size` bytes. If there is no problem, sets `sent` to how many of those
/// bytes, from the first on, the body is to hold.
std::optional<HttpProblem> CheckRange(const HttpResponse& response, uint64_t offset, uint64_t size,
                                      uint64_t object_size, uint64_t& sent);

/// Without quotes or the mark of a weak tag, since servers are not consistent about either.
std::string_view BareEtag(std::string_view etag);

/// A date in the form of HTTP or of ISO 8601, in nanoseconds but cut to whole seconds, which is all
/// that HEAD gives. 0 if it is not a date.
int64_t ParseTime(std::string_view text);

}  // namespace pqfeed
