#include "base/fail.h"
#include "io/http/remote_store.h"
#include "io/stores/crypto.h"
#include "io/stores/stores.h"

namespace pqfeed {

namespace {

/// Empty unless there is a strong one, since a weak one promises nothing about the bytes.
std::string StrongVersion(const std::string& url, const HttpResponse& response) {
  const std::string_view etag = response.Header("ETag");
  const std::string query = NamingQuery(url);
  // Files that only their queries tell apart may have equal tags.
  return BareEtag(etag).empty() || etag.starts_with("W/") ? ""
         : query.empty() ? std::string(etag)
                         : Cat(etag, " ", Sha1Hex(query).substr(0, 16));
}

void RequireStoredBytes(const HttpResponse& response) {
  const std::string_view encoding = response.Header("Content-Encoding");
  if (!encoding.empty() && LowerCase(encoding) != "identity") {
    Fail(ErrorKind::kIo, "the server sends it with Content-Encoding ", Excerpt(encoding),
         ", in which ranges cannot be read");
  }
}

class WebService final : public Service {
 public:
  void Prepare(const HttpCall& call, const Credential& /*credential*/,
               HttpRequest& request) override {
    request.headers.emplace_back("Accept-Encoding", "identity");
    if (call.object) {
      const FileInfo& file = call.object->info();
      request.url = FirstGiven({file.url, file.path});
      if (file.etag.starts_with('"')) {
        request.headers.emplace_back("If-Match", file.etag.substr(0, file.etag.rfind('"') + 1));
      }
    }
    request.url = ResolveUrl(request.url, request.url);
    if (request.url.empty()) {
      Fail(ErrorKind::kUsage, call.address, " is no valid web address");
    }
  }

  /// The body is left out, since it may quote the signature.
  HttpProblem Explain(const HttpCall& call, const HttpRequest& sent,
                      const HttpResponse& response) override {
    const int status = response.status;
    const bool refused = status == 400 || status == 401 || status == 403 || status == 410;
    if (!refused || sent.url.find('?') == sent.url.npos) {
      return ExplainStatus(status);
    }
    return ExplainStatus(
        status, "", "",
        call.object || LowerCase(response.body).find("expired") != std::string::npos
            ? "access denied; the signed address has expired or was revoked, so open the dataset "
              "with a new one"
            : "access denied; the signed address is wrong or has expired");
  }

  std::string VersionOf(const FileInfo& file, const HttpResponse& response) override {
    RequireStoredBytes(response);
    // A weak tag or a date cannot prove the bytes the same, but its change shows that they are not.
    return file.etag.empty()
               ? FirstGiven({BareEtag(response.Header("ETag")), response.Header("Last-Modified")})
               : FirstGiven({StrongVersion(file.url, response), response.Header("ETag")});
  }
};

class WebStore final : public RemoteStore {
 public:
  using RemoteStore::RemoteStore;

  /// By a GET, since an address that is signed for that refuses HEAD.
  std::optional<FileInfo> Stat(const std::string& url) override {
    FileInfo file{.path = PublicAddress(url), .url = url};
    if (url == file.path && url.ends_with('/')) {
      return std::nullopt;
    }
    const auto size = [](const HttpResponse& response) {
      return response.status == 200 && !response.ObjectSize()
                 ? std::optional<uint64_t>(response.body.size())
                 : response.ObjectSize();
    };
    try {
      const std::optional<HttpResponse> first =
          CallIfExists(*client(), {.verb = HttpVerb::kProbe,
                                   .address = file.path,
                                   .action = "look it up",
                                   .request = {.url = url},
                                   .check = [&](const HttpResponse& response) {
                                     return size(response) ? "" : "the server's answer has no size";
                                   }});
      if (!first) {
        return std::nullopt;
      }
      file.size = *size(*first);
      file.mtime_ns = ParseTime(first->Header("Last-Modified"));
      file.etag = StrongVersion(url, *first);
    } catch (const HttpRefusal& refusal) {
      if (refusal.status() != 416) {  // an empty file has no first byte
        throw;
      }
    }
    return file;
  }

 private:
  std::vector<FileInfo> Entries(const std::string& folder, bool /*recursive*/) override {
    Fail(ErrorKind::kUsage, PublicAddress(folder),
         ": a web server cannot be listed; name each file");
  }
};

}  // namespace

std::shared_ptr<Store> OpenWebStore(const std::string& /*address*/, const StorageOptions& options) {
  return std::make_shared<WebStore>(
      HttpClient::Make(ClientSettings(options), std::make_unique<WebService>()));
}

}  // namespace pqfeed
