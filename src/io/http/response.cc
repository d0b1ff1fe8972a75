#include "io/http/response.h"

#include <aws/common/byte_buf.h>
#include <aws/common/date_time.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace pqfeed {
namespace {

struct ContentRange {
  uint64_t first = 0;
  uint64_t last = 0;
  /// Empty for "*".
  std::optional<uint64_t> total;
};

std::optional<ContentRange> ParseContentRange(std::string_view text) {
  constexpr std::string_view kUnit = "bytes ";
  const size_t dash = text.find('-');
  const size_t slash = text.find('/', dash);
  if (!text.starts_with(kUnit) || slash == text.npos) {
    return std::nullopt;
  }
  const auto first = ParseWholeNumber(text.substr(kUnit.size(), dash - kUnit.size()));
  const auto last = ParseWholeNumber(text.substr(dash + 1, slash - dash - 1));
  const auto total = ParseWholeNumber(text.substr(slash + 1));
  if (!first || !last || *last < *first || (!total && text.substr(slash + 1) != "*")) {
    return std::nullopt;
  }
  return ContentRange{*first, *last, total};
}

}  // namespace

std::string Excerpt(std::string_view text) {
  std::string line(text.substr(0, 300));
  std::ranges::replace_if(line, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return line;
}

std::optional<uint64_t> HttpResponse::ObjectSize() const {
  const std::optional<ContentRange> range = ParseContentRange(Header("Content-Range"));
  return range ? range->total : std::nullopt;
}

HttpProblem ObjectChanged(std::string how) {
  return {.cause = std::move(how), .kind = ErrorKind::kChanged};
}

HttpProblem IgnoresRange() {
  return {.cause = "the server ignores the Range header, and sends the whole object"};
}

HttpProblem ExplainStatus(int status, std::string_view code, std::string_view message,
                          std::string_view meaning) {
  HttpProblem problem{.status = status};
  std::string_view usual = "the server refused";
  if (status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505)) {
    problem.failure = status == 429 ? Failure::kRateLimit : Failure::kOutage;
    usual = "the server is busy or failing";
  } else if (status == 401 || status == 403) {
    usual = "access denied";
  } else if (status == 404) {
    problem.kind = ErrorKind::kNotFound;
    usual = "not found";
  } else if (status / 100 == 3) {
    usual = "it is served elsewhere";
  }
  problem.cause = Cat(meaning.empty() ? usual : meaning, " (", status, code.empty() ? "" : " ",
                      Excerpt(code), message.empty() ? "" : ": ", Excerpt(message), ")");
  return problem;
}

std::optional<HttpProblem> CheckRange(const HttpResponse& response, uint64_t offset, uint64_t size,
                                      uint64_t object_size, uint64_t& sent) {
  const std::optional<uint64_t> length = ParseWholeNumber(response.Header("Content-Length"));
  const std::string_view content_range = response.Header("Content-Range");
  if (response.status == 200 && content_range.empty() && length == object_size) {
    if (size != object_size) {
      return IgnoresRange();
    }
    sent = size;
    return std::nullopt;
  }
  const std::optional<ContentRange> range = ParseContentRange(content_range);
  if (!range) {
    return HttpProblem{Failure::kPassing,
                       Cat("the server ignores the Range header: its answer (", response.status,
                           ") does not say which bytes it holds")};
  }
  if (range->total && range->total != object_size) {
    return ObjectChanged(Cat("it had ", object_size, " bytes and now has ", *range->total));
  }
  if (range->first != offset || range->last - offset >= size) {
    return HttpProblem{Failure::kPassing,
                       Cat("the server sent another range: ", Excerpt(content_range))};
  }
  sent = range->last - offset + 1;
  // Nothing says which bytes are missing or extra, so none can be used.
  if (length && length != sent) {
    return HttpProblem{Failure::kPassing, Cat("the server sent ", *length < sent ? "fewer" : "more",
                                              " bytes than the range that it named")};
  }
  return std::nullopt;
}

std::string_view BareEtag(std::string_view etag) {
  etag.remove_prefix(etag.starts_with("W/") ? 2 : 0);
  const bool quoted = etag.size() >= 2 && etag.front() == '"' && etag.back() == '"';
  return quoted ? etag.substr(1, etag.size() - 2) : etag;
}

int64_t ParseTime(std::string_view text) {
  const aws_byte_cursor cursor = aws_byte_cursor_from_array(text.data(), text.size());
  aws_date_time time{};
  if (aws_date_time_init_from_str_cursor(&time, &cursor, AWS_DATE_FORMAT_AUTO_DETECT) != 0) {
    return 0;
  }
  return std::clamp<int64_t>(time.timestamp, 0, INT64_MAX / 1'000'000'000) * 1'000'000'000;
}

}  // namespace pqfeed
