#include "io/stores/documents.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "base/fail.h"
#include "io/http/client.h"
#include "io/stores/xml.h"

namespace pqfeed {

namespace {

/// Knows the errors of OAuth, of Google's APIs, and of AWS's in XML and in JSON.
class CredentialSource final : public Service {
 public:
  HttpProblem Explain(const HttpCall& call, const HttpRequest& sent,
                      const HttpResponse& response) override {
    const JsonValue json = ParseJson(response.body);
    const pugi::xml_document xml = ParseXml(response.body);
    const pugi::xml_node error = xml.child("ErrorResponse").child("Error");
    const std::string code = FirstGiven({TextOf(json, "error"), error.child_value("Code")});
    std::string message =
        FirstGiven({TextOf(json, "error_description"), TextOf(json, "message"),
                    TextOf(MemberOf(json, "error"), "message"), error.child_value("Message")});
    if (QuotesRequest(message, call, sent)) {
      message.clear();
    }
    HttpProblem problem = ExplainStatus(response.status, code, message);
    problem.kind = ErrorKind::kIo;
    if (code == "Throttling" || code == "IDPCommunicationError") {
      problem.failure = Failure::kOutage;
    }
    return problem;
  }

 private:
  /// Whether a long word of it, which may be a token, comes from the request.
  static bool QuotesRequest(std::string message, const HttpCall& call, const HttpRequest& sent) {
    std::string request = PercentDecode(call.body);
    for (const auto& [name, value] : sent.proof.headers) {
      request += value;
    }
    std::ranges::replace_if(
        message, [](char letter) { return IsMadeOf({&letter, 1}, "\"'=:,()"); }, ' ');
    return std::ranges::any_of(PartsOf(message, ' '), [&](std::string_view word) {
      return word.size() >= 12 && request.find(word.substr(0, word.size() - 1)) != request.npos;
    });
  }
};

}  // namespace

JsonValue ParseJson(std::string_view text) {
  JsonValue value = JsonValue::parse(text.data(), text.data() + text.size(), nullptr, false);
  return value.is_discarded() ? JsonValue() : std::move(value);
}

const JsonValue& MemberOf(const JsonValue& object, const char* name) {
  static const JsonValue none;
  const auto member = object.find(name);
  return member == object.end() ? none : *member;
}

std::string TextOf(const JsonValue& object, const char* name) {
  const JsonValue& member = MemberOf(object, name);
  return member.is_string()           ? member.get<std::string>()
         : member.is_number_integer() ? Cat(member.get<int64_t>())
                                      : "";
}

std::optional<std::string> ReadSettingsFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  std::ostringstream text;
  text << file.rdbuf();
  return file ? std::optional(text.str()) : std::nullopt;
}

std::string RequireSettingsFile(const std::string& path, std::string_view what) {
  const std::optional<std::string> text = ReadSettingsFile(path);
  if (!text) {
    Fail(ErrorKind::kIo, what, " ", path, " cannot be read");
  }
  return std::string(Trimmed(*text));
}

std::string HomeFolder() {
  if (std::string home = Variable("HOME"); !home.empty()) {
    return home;
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> room{};
  getpwuid_r(getuid(), &entry, room.data(), room.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

std::string CleanEndpoint(std::string text, std::string_view usual_scheme, std::string_view what) {
  std::string scheme(usual_scheme);
  if (const size_t end = text.find("://"); end != std::string::npos) {
    scheme = text.substr(0, end);
    text.erase(0, end + 3);
  }
  text.erase(0, text.rfind('@') + 1);
  text = text.substr(0, text.find_first_of("?#"));
  text.erase(text.find_last_not_of('/') + 1);
  if ((scheme != "http" && scheme != "https") || text.empty()) {
    Fail(ErrorKind::kUsage, what, " must look like http://host:port or https://host");
  }
  return Cat(scheme, "://", text);
}

std::string FormOf(const HttpHeaders& fields) {
  std::string form;
  for (const auto& [name, value] : fields) {
    form += value.empty() ? "" : Cat(form.empty() ? "" : "&", name, "=", PercentEncode(value));
  }
  return form;
}

std::string AskSource(const ClientSettings& settings, HttpRequest request, std::string body,
                      std::string action) {
  if (!body.empty()) {
    request.headers.emplace_back("Content-Type", body.starts_with('{')
                                                     ? "application/json"
                                                     : "application/x-www-form-urlencoded");
  }
  HttpResponse response = HttpClient::Make(settings.Brief(), std::make_unique<CredentialSource>())
                              ->Call({.verb = body.empty() ? HttpVerb::kList : HttpVerb::kPost,
                                      .address = PublicAddress(request.url),
                                      .action = std::move(action),
                                      .body = std::move(body),
                                      .request = std::move(request),
                                      // The body is a secret, which must not follow a redirect.
                                      .stops_at = [](const HttpResponse&) { return true; }});
  if (response.status / 100 != 2) {
    Fail(ErrorKind::kIo, PublicAddress(response.url),
         " answers with a redirect, which credentials do not follow");
  }
  return std::move(response.body);
}

}  // namespace pqfeed
