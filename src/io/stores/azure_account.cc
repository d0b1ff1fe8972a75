#include "io/stores/azure_account.h"

#include <algorithm>
#include <array>
#include <azure/core/http/transport.hpp>
#include <azure/identity/client_secret_credential.hpp>
#include <azure/identity/default_azure_credential.hpp>
#include <azure/identity/environment_credential.hpp>
#include <azure/identity/workload_identity_credential.hpp>
#include <map>

#include "base/fail.h"
#include "io/stores/crypto.h"
#include "io/stores/documents.h"

namespace pqfeed {

namespace {

/// The emulator's, which Microsoft publishes.
constexpr const char* kEmulatorAccount = "devstoreaccount1";
constexpr const char* kEmulatorKey =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// By its names in lower case.
std::map<std::string, std::string> ConnectionString() {
  std::map<std::string, std::string> fields;
  const std::string text = Variable("AZURE_STORAGE_CONNECTION_STRING");
  for (const std::string_view field : PartsOf(Trimmed(text), ';')) {
    const size_t equals = field.find('=');
    if (equals == field.npos) {
      Fail(ErrorKind::kUsage,
           "AZURE_STORAGE_CONNECTION_STRING must look like AccountName=...;AccountKey=...");
    }
    fields[LowerCase(Trimmed(field.substr(0, equals)))] = field.substr(equals + 1);
  }
  return fields;
}

/// The blob service of "account.dfs.core.windows.net". A token must not go to just any host.
std::string BlobEndpoint(const std::string& host) {
  constexpr std::array<std::string_view, 4> kClouds = {"core.windows.net", "core.chinacloudapi.cn",
                                                       "core.usgovcloudapi.net",
                                                       "fabric.microsoft.com"};
  const std::string account = host.substr(0, host.find('.'));
  for (const std::string_view cloud : kClouds) {
    if (host == account || host == Cat(account, ".dfs.", cloud) ||
        host == Cat(account, ".blob.", cloud)) {
      return Cat("https://", account, ".blob.", cloud);
    }
  }
  Fail(ErrorKind::kUsage, host,
       " is no known host of Azure Storage; set AZURE_STORAGE_ENDPOINT to use it");
}

/// So that the library's requests follow our proxy, certificates and cancellation, and survive a
/// fork.
class AzureTransport final : public Azure::Core::Http::HttpTransport {
 public:
  explicit AzureTransport(ClientSettings settings) : settings_(std::move(settings)) {}

  std::unique_ptr<Azure::Core::Http::RawResponse> Send(
      Azure::Core::Http::Request& request, const Azure::Core::Context& context) override {
    HttpRequest ours{.url = request.GetUrl().GetAbsoluteUrl()};
    // A managed identity's service is on this host or its link.
    ours.direct =
        request.GetMethod() == Azure::Core::Http::HttpMethod::Get || ours.url.starts_with("http:");
    for (const auto& [name, value] : request.GetHeaders()) {
      if (name != "content-length" && name != "content-type" && name != "host") {
        ours.proof.headers.emplace_back(name, value);
      }
    }
    ClientSettings settings = settings_;
    if (ours.direct) {
      settings.http.connect_timeout_ms = std::min<uint64_t>(settings.http.connect_timeout_ms, 1000);
    }
    const std::vector<uint8_t> body = request.GetBodyStream()->ReadToEnd(context);
    try {
      answer_ = AskSource(settings, std::move(ours), std::string(body.begin(), body.end()),
                          "get a token from Azure");
    } catch (const Error&) {
      failure = std::current_exception();
      return Respond(Azure::Core::Http::HttpStatusCode::BadRequest, "");
    }
    return Respond(Azure::Core::Http::HttpStatusCode::Ok, answer_);
  }

  /// The last one, whose cause and kind the library would not pass on.
  std::exception_ptr failure;

 private:
  static std::unique_ptr<Azure::Core::Http::RawResponse> Respond(
      Azure::Core::Http::HttpStatusCode status, std::string_view body) {
    auto response = std::make_unique<Azure::Core::Http::RawResponse>(1, 1, status, "");
    response->SetBodyStream(std::make_unique<Azure::Core::IO::MemoryBodyStream>(
        reinterpret_cast<const uint8_t*>(body.data()), body.size()));
    return response;
  }

  const ClientSettings settings_;
  std::string answer_;
};

/// Null where no variable names one.
std::unique_ptr<Azure::Core::Credentials::TokenCredential> NamedAzureIdentity(
    const Azure::Core::Credentials::TokenCredentialOptions& options) {
  if (const std::string secret = Variable("AZURE_STORAGE_CLIENT_SECRET"); !secret.empty()) {
    return std::make_unique<Azure::Identity::ClientSecretCredential>(
        Variable("AZURE_STORAGE_TENANT_ID", "AZURE_TENANT_ID"),
        Variable("AZURE_STORAGE_CLIENT_ID", "AZURE_CLIENT_ID"), secret, options);
  }
  if (!Variable("AZURE_TOKEN_CREDENTIALS").empty()) {
    return nullptr;
  }
  if (!Variable("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH").empty()) {
    return std::make_unique<Azure::Identity::EnvironmentCredential>(options);
  }
  if (!Variable("AZURE_FEDERATED_TOKEN_FILE").empty()) {
    return std::make_unique<Azure::Identity::WorkloadIdentityCredential>(options);
  }
  return nullptr;
}

}  // namespace

AzureAccount::AzureAccount(const BucketAddress& address) {
  std::map<std::string, std::string> given = ConnectionString();
  if (given.empty()) {
    given = {
        {"accountname", Variable("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")},
        {"accountkey", Variable("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY",
                                "AZURE_STORAGE_KEY", "AZURE_STORAGE_MASTER_KEY")},
        {"sharedaccesssignature", Variable("AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY")},
        {"blobendpoint",
         Variable("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT", "AZURE_STORAGE_SERVICE_ENDPOINT")},
        {"usedevelopmentstorage", Variable("AZURE_STORAGE_USE_EMULATOR", "AZURE_USE_EMULATOR")}};
  }
  if (SaysYes(given["usedevelopmentstorage"])) {
    given["accountname"] = FirstGiven({given["accountname"], kEmulatorAccount});
    given["accountkey"] = FirstGiven(
        {given["accountkey"], given["sharedaccesssignature"].empty() ? kEmulatorKey : ""});
    given["blobendpoint"] = FirstGiven(
        {given["blobendpoint"],
         Cat(CleanEndpoint(FirstGiven({Variable("AZURITE_BLOB_STORAGE_URL"), "127.0.0.1:10000"}),
                           "http", "AZURITE_BLOB_STORAGE_URL"),
             "/", given["accountname"])});
  }
  const std::string in_address = address.host.substr(0, address.host.find('.'));
  const std::string& given_endpoint = given["blobendpoint"];
  // A connection string with a SAS may name its account only in the endpoint.
  const bool is_other =
      !in_address.empty() &&
      (given["accountname"].empty()
           ? !given_endpoint.empty() &&
                 given_endpoint.find(Cat("/", in_address, ".")) == std::string::npos &&
                 given_endpoint.find(".blob.") != std::string::npos
           : given["accountname"] != in_address);
  if (is_other) {
    given.clear();
  }
  name = FirstGiven({in_address, given["accountname"]});
  if (!given["blobendpoint"].empty()) {
    endpoint = CleanEndpoint(given["blobendpoint"], "https", "the Azure endpoint");
  } else if (!IsMadeOf(name, "abcdefghijklmnopqrstuvwxyz0123456789-")) {
    Fail(ErrorKind::kUsage, address.root,
         " needs the name of its storage account; set AZURE_STORAGE_ACCOUNT or "
         "AZURE_STORAGE_CONNECTION_STRING, or write abfss://",
         address.bucket, "@account.dfs.core.windows.net/");
  } else if (address.host.empty() || !given["endpointsuffix"].empty()) {
    endpoint =
        CleanEndpoint(Cat(FirstGiven({given["defaultendpointsprotocol"], "https"}), "://", name,
                          ".blob.", FirstGiven({given["endpointsuffix"], "core.windows.net"})),
                      "https", "the Azure endpoint");
  } else {
    endpoint = BlobEndpoint(address.host);
  }
  const std::optional<std::string> decoded = FromBase64(Trimmed(given["accountkey"]));
  if (!decoded || (!decoded->empty() && name.empty())) {
    Fail(ErrorKind::kUsage,
         "the Azure account key must be in Base64, and needs AZURE_STORAGE_ACCOUNT");
  }
  key = *decoded;
  sas = Trimmed(given["sharedaccesssignature"]);
  sas.erase(0, sas.starts_with('?') ? 1 : 0);
  bearer_token = Variable("AZURE_STORAGE_TOKEN");
  anonymous = SaysYes(Variable("AZURE_SKIP_SIGNATURE", "AZURE_STORAGE_ANON"));
}

Credential AskAzureIdentity(const ClientSettings& settings) {
  const auto transport = std::make_shared<AzureTransport>(settings);
  Azure::Core::Credentials::TokenCredentialOptions options;
  options.Transport.Transport = transport;
  options.Retry.MaxRetries = 0;
  Azure::Core::Credentials::TokenRequestContext request;
  request.Scopes = {"https://storage.azure.com/.default"};
  bool may_have_none = false;
  try {
    auto identity = NamedAzureIdentity(options);
    if (!identity) {
      identity = std::make_unique<Azure::Identity::DefaultAzureCredential>(options);
      may_have_none = Variable("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH",
                               "AZURE_FEDERATED_TOKEN_FILE")
                          .empty();
    }
    const Azure::Core::Credentials::AccessToken found = identity->GetToken(request, {});
    const std::time_t expiry = std::chrono::system_clock::to_time_t(
        static_cast<std::chrono::system_clock::time_point>(found.ExpiresOn));
    return {.token = found.Token, .expiry = static_cast<uint64_t>(expiry)};
  } catch (const std::exception& error) {
    if (may_have_none) {
      return transport->failure ? NoCredential(transport->failure) : Credential();
    }
    if (transport->failure) {
      std::rethrow_exception(transport->failure);
    }
    // The library quotes an answer that it cannot parse, which may hold the token.
    const std::string_view words = error.what();
    Fail(ErrorKind::kIo, "the Azure identity in the variables gave no token: ",
         Excerpt(words.substr(0, words.find_first_of("{\n"))));
  }
}

}  // namespace pqfeed
