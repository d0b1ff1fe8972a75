#include "base/fail.h"
#include "io/stores/bucket_store.h"
#include "io/stores/documents.h"
#include "io/stores/google_credentials.h"
#include "io/stores/stores.h"

namespace pqfeed {

namespace {

/// The JSON API, which Google's own clients and the emulators speak. A version is a generation.
class GcsService final : public Service {
 public:
  GcsService(const std::string& emulator, const ClientSettings& settings)
      : Service(emulator.empty() ? "https://storage.googleapis.com"
                                 : CleanEndpoint(emulator, "http", "STORAGE_EMULATOR_HOST")),
        credentials_(GoogleCredentials(settings, !emulator.empty())) {}

  Credentials* CredentialsFor(const HttpCall& /*call*/) override { return credentials_.get(); }

  void Prepare(const HttpCall& call, const Credential& credential, HttpRequest& request) override {
    const BucketAddress address(call.address);
    request.url = Cat(endpoint(), call.object ? "/download" : "", "/storage/v1/b/",
                      PercentEncode(address.bucket), "/o",
                      call.query.empty() ? "/" + PercentEncode(address.key) : "?" + call.query);
    if (call.object) {
      request.url += "?" + FormOf({{"alt", "media"}, {"generation", call.object->version()}});
    }
    if (!credential.token.empty()) {
      request.proof.headers.emplace_back("Authorization", "Bearer " + credential.token);
    }
    if (!credential.id.empty()) {
      request.proof.headers.emplace_back("x-goog-user-project", credential.id);
    }
  }

  HttpProblem Explain(const HttpCall& /*call*/, const HttpRequest& sent,
                      const HttpResponse& response) override {
    const bool anonymous = sent.proof.headers.empty();
    const bool denied = response.status == 401 || response.status == 403;
    HttpProblem problem = ExplainStatus(
        response.status, "", TextOf(MemberOf(ParseJson(response.body), "error"), "message"),
        denied && anonymous
            ? "access denied; no credentials were found, so set GOOGLE_APPLICATION_CREDENTIALS or "
              "run `gcloud auth application-default login`"
            : "");
    problem.stale_credential = anonymous ? denied : response.status == 401;
    return problem;
  }

  std::string VersionOf(const FileInfo& /*object*/, const HttpResponse& response) override {
    if (response.Header("x-goog-stored-content-encoding") == "gzip" ||
        response.Header("Content-Encoding") == "gzip") {
      Fail(ErrorKind::kIo,
           "it is stored with Content-Encoding gzip, in which ranges cannot be read; upload it "
           "without");
    }
    return std::string(response.Header("x-goog-generation"));
  }
  std::string_view version_name() const override { return "generation"; }

 private:
  const std::unique_ptr<Credentials> credentials_;
};

std::optional<FileInfo> GcsObject(const JsonValue& object) {
  const std::optional<uint64_t> size = ParseWholeNumber(TextOf(object, "size"));
  if (!size) {
    return std::nullopt;
  }
  return FileInfo{.path = TextOf(object, "name"),
                  .size = *size,
                  .mtime_ns = ParseTime(TextOf(object, "updated")),
                  .etag = TextOf(object, "generation")};
}

class GcsStore final : public BucketStore {
 public:
  using BucketStore::BucketStore;

 private:
  std::optional<FileInfo> FindObject(const std::string& address) override {
    std::optional<FileInfo> object;
    CallIfExists(*client(), {.verb = HttpVerb::kList,
                             .address = address,
                             .action = "look it up",
                             .check = [&](const HttpResponse& response) {
                               object = GcsObject(ParseJson(response.body));
                               return object ? "" : "the server's answer has no size";
                             }});
    if (object) {
      object->path = address;
    }
    return object;
  }

  std::string PageQuery(const PageRequest& request) const override {
    return FormOf({{"prettyPrint", "false"},
                   {"fields", "kind,nextPageToken,prefixes,items(name,size,generation,updated)"},
                   {"delimiter", request.delimiter},
                   {"maxResults", request.most},
                   {"prefix", request.prefix},
                   {"pageToken", request.token}});
  }

  std::optional<Page> ParsePage(const PageRequest& /*request*/,
                                const std::string& text) const override {
    const JsonValue json = ParseJson(text);
    if (TextOf(json, "kind") != "storage#objects" && !MemberOf(json, "items").is_array()) {
      return std::nullopt;
    }
    Page page{.next = TextOf(json, "nextPageToken")};
    page.is_last = page.next.empty();
    for (const JsonValue& item : MemberOf(json, "items")) {
      const std::optional<FileInfo> object = GcsObject(item);
      page.is_sound &= object.has_value();
      page.entries.push_back(object.value_or(FileInfo()));
    }
    for (const JsonValue& folder : MemberOf(json, "prefixes")) {
      page.entries.push_back(
          {.path = folder.is_string() ? folder.get<std::string>() : "", .is_folder = true});
    }
    return page;
  }
};

}  // namespace

std::shared_ptr<Store> OpenGcsStore(const std::string& address, const StorageOptions& options) {
  [[maybe_unused]] const BucketAddress checked(address);
  const ClientSettings settings(options);
  return std::make_shared<GcsStore>(HttpClient::Make(
      settings, std::make_unique<GcsService>(Variable("STORAGE_EMULATOR_HOST"), settings)));
}

}  // namespace pqfeed
