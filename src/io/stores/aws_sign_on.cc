#include "io/stores/aws_sign_on.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "base/cancel.h"
#include "base/fail.h"
#include "io/local/posix.h"
#include "io/stores/crypto.h"
#include "io/stores/documents.h"

namespace pqfeed {

namespace {

/// As in the AWS tools.
constexpr uint64_t kTokenRenewalSeconds = 900;

uint64_t TimeIn(const JsonValue& token, const char* name) {
  std::string text = TextOf(token, name);
  if (text.ends_with("UTC")) {  // older tools wrote it so
    text.replace(text.size() - 3, 3, "Z");
  }
  return ParseTime(text) / 1'000'000'000;
}

std::string IsoTime(uint64_t seconds) {
  const auto time = static_cast<std::time_t>(seconds);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&time, &parts))};
}

/// Where the folder is read-only, the new token serves this once.
void StoreToken(const std::string& path, const std::string& text) {
  std::string temporary = path + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file && (write(file.get(), text.data(), text.size()) != static_cast<ssize_t>(text.size()) ||
               rename(temporary.c_str(), path.c_str()) != 0)) {
    unlink(temporary.c_str());
  }
}

/// Has the ranks of a host renew one after another, since a refresh token may be good only once.
class RenewalTurn {
 public:
  explicit RenewalTurn(const std::string& folder)
      : folder_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    for (int tries = 0;
         tries < 1000 && flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         ++tries) {
      SleepOrCancel(std::chrono::milliseconds(10));
    }
  }
  /// A forked child may have the descriptor too, so closing it is not enough.
  ~RenewalTurn() { flock(folder_.get(), LOCK_UN); }
  RenewalTurn(const RenewalTurn&) = delete;
  RenewalTurn& operator=(const RenewalTurn&) = delete;

 private:
  const Descriptor folder_;
};

std::string SignOnUrl(const AwsConfig& config, const std::string& service, std::string_view host) {
  return FirstGiven(
      {config.Endpoint(service), AwsUrl(host, config.Region(config.SignOn("sso_region")))});
}

void RenewToken(JsonValue& token, const AwsConfig& config, const ClientSettings& settings) {
  const JsonValue request = {{"grantType", "refresh_token"},
                             {"clientId", TextOf(token, "clientId")},
                             {"clientSecret", TextOf(token, "clientSecret")},
                             {"refreshToken", TextOf(token, "refreshToken")}};
  const JsonValue answer =
      ParseJson(AskSource(settings, {.url = SignOnUrl(config, "sso_oidc", "oidc") + "/token"},
                          request.dump(), "renew the sign-on token"));
  if (TextOf(answer, "accessToken").empty()) {
    Fail(ErrorKind::kIo, "the renewal of the sign-on token gave none");
  }
  token["accessToken"] = TextOf(answer, "accessToken");
  token["refreshToken"] =
      FirstGiven({TextOf(answer, "refreshToken"), TextOf(token, "refreshToken")});
  token["expiresAt"] =
      IsoTime(SecondsSince1970() + ParseWholeNumber(TextOf(answer, "expiresIn")).value_or(3600));
}

std::string SignOnToken(const AwsConfig& config, const ClientSettings& settings) {
  const std::string folder = HomeFolder() + "/.aws/sso/cache/";
  const std::string path =
      Cat(folder, Sha1Hex(FirstGiven({config.Get("sso_session"), config.Get("sso_start_url")})),
          ".json");
  const RenewalTurn turn(folder);
  JsonValue token = ParseJson(RequireSettingsFile(path, "the sign-on token"));
  const uint64_t now = SecondsSince1970();
  if (TimeIn(token, "expiresAt") < now + kTokenRenewalSeconds &&
      !TextOf(token, "refreshToken").empty()) {
    try {
      RenewToken(token, config, settings);
      StoreToken(path, token.dump());
    } catch (const Error&) {
      if (TimeIn(token, "expiresAt") <= now) {
        throw;
      }
    }
  }
  if (TimeIn(token, "expiresAt") <= now) {
    Fail(ErrorKind::kIo, "the sign-on token in ", path, " has expired");
  }
  return TextOf(token, "accessToken");
}

}  // namespace

Credential SignOnToAws(const AwsConfig& config, const ClientSettings& settings) {
  const std::string query = FormOf(
      {{"role_name", config.Get("sso_role_name")}, {"account_id", config.Get("sso_account_id")}});
  const JsonValue answer = ParseJson(AskSource(
      settings,
      {.url = Cat(SignOnUrl(config, "sso", "portal.sso"), "/federation/credentials?", query),
       .proof = {{{"x-amz-sso_bearer_token", SignOnToken(config, settings)}}}},
      "", "sign on"));
  const JsonValue& keys = MemberOf(answer, "roleCredentials");
  if (TextOf(keys, "accessKeyId").empty()) {
    Fail(ErrorKind::kIo, "the answer to the sign-on has no keys");
  }
  return {TextOf(keys, "accessKeyId"), TextOf(keys, "secretAccessKey"),
          TextOf(keys, "sessionToken"),
          ParseWholeNumber(TextOf(keys, "expiration")).value_or(UINT64_MAX) / 1000};
}

}  // namespace pqfeed
