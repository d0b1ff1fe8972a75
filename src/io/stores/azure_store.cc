#include <array>
#include <ctime>
#include <map>

#include "base/fail.h"
#include "io/path.h"
#include "io/stores/azure_account.h"
#include "io/stores/crypto.h"
#include "io/stores/documents.h"
#include "io/stores/stores.h"
#include "io/stores/xml.h"

namespace pqfeed {

namespace {

constexpr const char* kAzureVersion = "2023-11-03";

/// In English, whatever the program's locale.
std::string HttpDate() {
  static const locale_t plain = newlocale(LC_TIME_MASK, "C", nullptr);
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 40> text{};
  return {text.data(), strftime_l(text.data(), text.size(), "%a, %d %b %Y %H:%M:%S GMT",
                                  gmtime_r(&now, &parts), plain)};
}

/// For a request without a body.
std::string SharedKeySignature(const AzureAccount& account, const HttpRequest& request,
                               const std::string& query) {
  const auto header = [&](const char* name) { return FindHeader(request.headers, name); };
  const std::string path = request.url.substr(request.url.find('/', request.url.find("://") + 3));
  std::string text =
      Cat(request.method, "\n\n\n\n\n\n\n\n", header("If-Match"), "\n\n\n", header("Range"),
          "\nx-ms-date:", header("x-ms-date"), "\nx-ms-version:", kAzureVersion, "\n/",
          account.name, path.substr(0, path.find('?')));
  std::map<std::string_view, std::string> sorted;
  for (const std::string_view part : PartsOf(query, '&')) {
    sorted[part.substr(0, part.find('='))] = PercentDecode(part.substr(part.find('=') + 1));
  }
  for (const auto& [name, value] : sorted) {
    text += Cat("\n", name, ":", value);
  }
  return Base64(HmacSha256(account.key, text));
}

class AzureService final : public Service {
 public:
  AzureService(const BucketAddress& first, AzureAccount account, const ClientSettings& settings)
      : Service(account.endpoint), first_(first), account_(std::move(account)) {
    if (account_.key.empty() && account_.sas.empty() && account_.bearer_token.empty() &&
        !account_.anonymous) {
      credentials_.emplace([settings](const Credential&) { return AskAzureIdentity(settings); },
                           settings.timeout_ns);
    } else {
      credentials_.emplace(Credential{.token = account_.sas.empty() ? account_.bearer_token : ""});
    }
  }

  Credentials* CredentialsFor(const HttpCall& /*call*/) override { return &*credentials_; }

  void Prepare(const HttpCall& call, const Credential& credential, HttpRequest& request) override {
    const BucketAddress address(call.address);
    if (address.host != first_.host) {
      Fail(ErrorKind::kUsage, first_.root, " and ", address.root,
           " do not name the same account; open a dataset for each");
    }
    const std::string sas = account_.key.empty() ? account_.sas : "";
    const std::string query = Cat(call.query, call.query.empty() || sas.empty() ? "" : "&", sas);
    request.url = Cat(endpoint(), "/", PercentEncode(address.bucket),
                      call.verb == HttpVerb::kList ? "" : "/" + PercentEncodePath(address.key),
                      query.empty() ? "" : "?", query);
    request.headers.emplace_back("x-ms-date", HttpDate());
    request.headers.emplace_back("x-ms-version", kAzureVersion);
    if (const std::string etag = call.object ? call.object->version() : ""; !etag.empty()) {
      request.headers.emplace_back("If-Match", Cat("\"", etag, "\""));
    }
    if (!account_.key.empty()) {
      request.proof.headers.emplace_back(
          "Authorization",
          Cat("SharedKey ", account_.name, ":", SharedKeySignature(account_, request, query)));
    } else if (!credential.token.empty()) {
      request.proof.headers.emplace_back("Authorization", "Bearer " + credential.token);
    }
  }

  /// The server's message is left out, since it may quote a SAS.
  HttpProblem Explain(const HttpCall& /*call*/, const HttpRequest& sent,
                      const HttpResponse& response) override {
    const std::string code =
        FirstGiven({response.Header("x-ms-error-code"),
                    ParseXml(response.body).child("Error").child_value("Code")});
    const bool anonymous = sent.proof.headers.empty() && account_.sas.empty();
    // To a stranger, a private container does not exist.
    const bool denied =
        response.status == 401 || response.status == 403 ||
        (anonymous && (code == "ResourceNotFound" || code == "PublicAccessNotPermitted"));
    HttpProblem problem = ExplainStatus(
        response.status, code, "",
        code == "ContainerNotFound" ? "there is no such container"
        : !denied                   ? ""
        : anonymous
            ? "access denied; no credentials were found, so set AZURE_STORAGE_CONNECTION_STRING or "
              "run `az login`"
            : "access denied; check the key, the SAS and its expiry, or the identity's roles");
    problem.stale_credential = anonymous ? denied : response.status == 401;
    return problem;
  }

 private:
  const BucketAddress first_;
  const AzureAccount account_;
  std::optional<Credentials> credentials_;
};

std::string BlobName(pugi::xml_node blob) {
  const pugi::xml_node name = blob.child("Name");
  return name.attribute("Encoded").as_bool() ? PercentDecode(name.child_value())
                                             : name.child_value();
}

class AzureStore final : public BucketStore {
 public:
  using BucketStore::BucketStore;

 private:
  std::string PageQuery(const PageRequest& request) const override {
    return FormOf({{"restype", "container"},
                   {"comp", "list"},
                   {"include", "metadata"},
                   {"delimiter", request.delimiter},
                   {"maxresults", FirstGiven({request.most, "2000"})},
                   {"prefix", request.prefix},
                   {"marker", request.token}});
  }

  std::optional<Page> ParsePage(const PageRequest& request,
                                const std::string& text) const override {
    const pugi::xml_document document = ParseXml(text);
    const pugi::xml_node result = document.child("EnumerationResults");
    const pugi::xml_node blobs = result.child("Blobs");
    if (blobs.empty()) {
      return std::nullopt;
    }
    const std::string_view echoed = result.child_value("Marker");
    Page page{.next = result.child_value("NextMarker"),
              .subject =
                  Cat(result.attribute("ContainerName").value(), "/", result.child_value("Prefix")),
              .is_sound = echoed.empty() || echoed == request.token};
    page.is_last = page.next.empty();
    for (const pugi::xml_node blob : blobs.children("Blob")) {
      const pugi::xml_node facts = blob.child("Properties");
      const std::optional<uint64_t> size = ParseWholeNumber(facts.child_value("Content-Length"));
      page.is_sound &= size.has_value();
      if (facts.child_value("ResourceType") == std::string_view("directory") ||
          SaysYes(blob.child("Metadata").child_value("hdi_isfolder"))) {
        page.entries.push_back({.path = JoinPath(BlobName(blob), ""), .is_folder = true});
      } else {
        page.entries.push_back({.path = BlobName(blob),
                                .size = size.value_or(0),
                                .mtime_ns = ParseTime(facts.child_value("Last-Modified")),
                                .etag = std::string(BareEtag(facts.child_value("Etag")))});
      }
    }
    for (const pugi::xml_node folder : blobs.children("BlobPrefix")) {
      page.entries.push_back({.path = BlobName(folder), .is_folder = true});
    }
    return page;
  }
};

}  // namespace

std::shared_ptr<Store> OpenAzureStore(const std::string& address, const StorageOptions& options) {
  const BucketAddress first(address);
  const ClientSettings settings(options);
  return std::make_shared<AzureStore>(HttpClient::Make(
      settings, std::make_unique<AzureService>(first, AzureAccount(first), settings)));
}

}  // namespace pqfeed
