#include "io/stores/google_credentials.h"

#include "base/fail.h"
#include "io/stores/crypto.h"
#include "io/stores/documents.h"

namespace pqfeed {

namespace {

constexpr const char* kReadingScope = "https://www.googleapis.com/auth/devstorage.read_only";
/// What impersonating a service account takes.
constexpr const char* kPlatformScope = "https://www.googleapis.com/auth/cloud-platform";

Credential OAuthToken(const std::string& answer) {
  const JsonValue json = ParseJson(answer);
  if (TextOf(json, "access_token").empty()) {
    Fail(ErrorKind::kIo, "Google's answer has no access token");
  }
  return {
      .token = TextOf(json, "access_token"),
      .expiry = SecondsSince1970() + ParseWholeNumber(TextOf(json, "expires_in")).value_or(3600)};
}

/// The kinds of file that gcloud and the console write.
class GoogleKeyFile {
 public:
  GoogleKeyFile(const ClientSettings& settings, const std::string& path)
      : settings_(settings), path_(path) {}

  Credential TokenFor(const JsonValue& key, const char* scope) const {
    const std::string type = TextOf(key, "type");
    if (const std::string url = TextOf(key, "service_account_impersonation_url"); !url.empty()) {
      return Impersonate(url,
                         type == "external_account"
                             ? OfExternalAccount(key, kPlatformScope)
                             : TokenFor(MemberOf(key, "source_credentials"), kPlatformScope),
                         scope);
    }
    if (type == "service_account") {
      return OfServiceAccount(key, scope);
    }
    if (type == "external_account") {
      return OfExternalAccount(key, scope);
    }
    if (type != "authorized_user") {
      Fail(ErrorKind::kUsage, path_,
           " holds no Google credentials of a type that pqfeed knows: service_account, "
           "authorized_user, external_account or impersonated_service_account");
    }
    return Exchange(TokenUrl(key), {{"grant_type", "refresh_token"},
                                    {"client_id", TextOf(key, "client_id")},
                                    {"client_secret", TextOf(key, "client_secret")},
                                    {"refresh_token", TextOf(key, "refresh_token")}});
  }

 private:
  static std::string TokenUrl(const JsonValue& key) {
    return FirstGiven({TextOf(key, "token_uri"), "https://oauth2.googleapis.com/token"});
  }

  Credential Exchange(const std::string& url, const HttpHeaders& fields) const {
    return OAuthToken(
        AskSource(settings_, {.url = url}, FormOf(fields), "get a token with " + path_));
  }

  Credential OfServiceAccount(const JsonValue& key, const char* scope) const {
    const uint64_t now = SecondsSince1970();
    const JsonValue header = {
        {"alg", "RS256"}, {"typ", "JWT"}, {"kid", TextOf(key, "private_key_id")}};
    const JsonValue claims = {{"iss", TextOf(key, "client_email")},
                              {"scope", scope},
                              {"aud", TokenUrl(key)},
                              {"iat", now},
                              {"exp", now + 3600}};
    const std::string text = Cat(UrlBase64(header.dump()), ".", UrlBase64(claims.dump()));
    const std::string signature = SignWithSha256(TextOf(key, "private_key"), text);
    if (signature.empty()) {
      Fail(ErrorKind::kUsage, path_, " has no valid private_key");
    }
    return Exchange(TokenUrl(key), {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                                    {"assertion", Cat(text, ".", UrlBase64(signature))}});
  }

  std::string SubjectToken(const JsonValue& source) const {
    std::string text;
    if (const std::string file = TextOf(source, "file"); !file.empty()) {
      text = RequireSettingsFile(file, "the subject token");
    } else if (!TextOf(source, "url").empty() && TextOf(source, "environment_id").empty()) {
      HttpRequest request{.url = TextOf(source, "url")};
      const JsonValue& headers = MemberOf(source, "headers");
      for (auto header = headers.begin(); headers.is_object() && header != headers.end();
           ++header) {
        request.proof.headers.emplace_back(header.key(), TextOf(headers, header.key().c_str()));
      }
      text = AskSource(settings_, std::move(request), "", "get the subject token");
    } else {
      Fail(ErrorKind::kUsage, path_,
           ": only an external account whose token comes from a file or a URL is supported");
    }
    const std::string field = TextOf(MemberOf(source, "format"), "subject_token_field_name");
    return field.empty() ? text : TextOf(ParseJson(text), field.c_str());
  }

  Credential OfExternalAccount(const JsonValue& key, const char* scope) const {
    const std::string project = TextOf(key, "workforce_pool_user_project");
    return Exchange(
        FirstGiven({TextOf(key, "token_url"), "https://sts.googleapis.com/v1/token"}),
        {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
         {"audience", TextOf(key, "audience")},
         {"scope", scope},
         {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
         {"subject_token", SubjectToken(MemberOf(key, "credential_source"))},
         {"subject_token_type", TextOf(key, "subject_token_type")},
         {"options", project.empty() ? "" : JsonValue{{"userProject", project}}.dump()}});
  }

  Credential Impersonate(const std::string& url, const Credential& source,
                         const char* scope) const {
    const JsonValue answer = ParseJson(
        AskSource(settings_, {.url = url, .proof = {{{"Authorization", "Bearer " + source.token}}}},
                  Cat(R"({"scope": [")", scope, R"("], "lifetime": "3600s"})"),
                  "impersonate the service account"));
    if (TextOf(answer, "accessToken").empty()) {
      Fail(ErrorKind::kIo, "Google's answer has no access token");
    }
    return {
        .token = TextOf(answer, "accessToken"),
        .expiry = static_cast<uint64_t>(ParseTime(TextOf(answer, "expireTime")) / 1'000'000'000)};
  }

  const ClientSettings& settings_;
  const std::string& path_;
};

Credential AskGoogleMetadata(ClientSettings settings, const std::string& host) {
  settings.http.connect_timeout_ms = std::min<uint64_t>(settings.http.connect_timeout_ms, 1000);
  try {
    return OAuthToken(AskSource(
        settings,
        {.url = Cat("http://", host, "/computeMetadata/v1/instance/service-accounts/default/token"),
         .headers = {{"Metadata-Flavor", "Google"}},
         .direct = true},
        "", "get a token"));
  } catch (const Error&) {
    return NoCredential(std::current_exception());
  }
}

}  // namespace

std::unique_ptr<Credentials> GoogleCredentials(const ClientSettings& settings, bool for_emulator) {
  const std::string named = Variable("GOOGLE_APPLICATION_CREDENTIALS");
  const std::string path = FirstGiven(
      {named, FirstGiven({Variable("CLOUDSDK_CONFIG"), HomeFolder() + "/.config/gcloud"}) +
                  "/application_default_credentials.json"});
  const std::string metadata = SaysYes(Variable("NO_GCE_CHECK"))
                                   ? ""
                                   : FirstGiven({Variable("GCE_METADATA_HOST", "GCE_METADATA_ROOT"),
                                                 for_emulator ? "" : "metadata.google.internal"});
  const std::string project = Variable("GOOGLE_CLOUD_QUOTA_PROJECT");
  const auto fetch = [=](const Credential& /*old*/) {
    Credential found;
    JsonValue key;
    // An emulator is not to see the token of a real login.
    if (!named.empty() || (!for_emulator && ReadSettingsFile(path))) {
      key = ParseJson(RequireSettingsFile(path, "the file of GOOGLE_APPLICATION_CREDENTIALS"));
      found = GoogleKeyFile(settings, path).TokenFor(key, kReadingScope);
    } else if (!metadata.empty()) {
      found = AskGoogleMetadata(settings, metadata);
    }
    found.id = found.empty() ? "" : FirstGiven({project, TextOf(key, "quota_project_id")});
    return found;
  };
  return std::make_unique<Credentials>(fetch, settings.timeout_ns);
}

}  // namespace pqfeed
