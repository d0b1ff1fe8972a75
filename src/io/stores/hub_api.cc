#include "io/stores/hub_api.h"

#include <algorithm>
#include <set>

#include "base/cancel.h"
#include "base/fail.h"
#include "io/http/remote_store.h"
#include "io/path.h"
#include "io/stores/documents.h"

namespace pqfeed {

namespace {

constexpr std::string_view kDatasets = "hf://datasets/";
constexpr std::string_view kRepositoryLetters =
    "/._-ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
/// For the ranks of a job, which start together.
constexpr std::chrono::minutes kListingLife(10);
constexpr uint64_t kUsualAddressSeconds = 3600;

std::string WithHome(const std::string& path) {
  return path.starts_with("~/") ? HomeFolder() + path.substr(1) : path;
}

/// From a header like `"resolvers";r=0;t=31`.
uint64_t SecondsToReset(std::string_view limit) {
  for (const std::string_view part : PartsOf(limit.substr(0, limit.find(',')), ';')) {
    if (Trimmed(part).starts_with("t=")) {
      return ParseWholeNumber(Trimmed(part).substr(2)).value_or(0) + 1;
    }
  }
  return 0;
}

/// From a header like `<https://…>; rel="next"`.
std::string NextPage(const HttpResponse& response) {
  for (const std::string_view link : PartsOf(response.Header("Link"), '<')) {
    const size_t end = link.find('>');
    if (link.find("next", end) != link.npos) {
      return ResolveUrl(response.url, std::string(link.substr(0, end)));
    }
  }
  return "";
}

/// By the server's clock, which may differ from ours.
uint64_t SecondsOfLife(const std::string& url, const HttpResponse& response) {
  const uint64_t date = ParseTime(response.Header("Date")) / 1'000'000'000;
  const uint64_t now = date > 0 ? date : SecondsSince1970();
  if (const std::optional<uint64_t> end = ParseWholeNumber(QueryValue(url, "Expires"))) {
    return std::max(*end, now + 1) - now;
  }
  return ParseWholeNumber(QueryValue(url, "X-Amz-Expires")).value_or(kUsualAddressSeconds);
}

class HubApiService final : public Service {
 public:
  explicit HubApiService(const HubSettings& hub)
      : Service(hub.endpoint), hub_(hub), token_({.token = hub.token}) {}

  Credentials* CredentialsFor(const HttpCall& /*call*/) override { return &token_; }
  void Prepare(const HttpCall& /*call*/, const Credential& /*token*/,
               HttpRequest& request) override {
    AddHubToken(hub_, request);
  }
  HttpProblem Explain(const HttpCall& /*call*/, const HttpRequest& /*sent*/,
                      const HttpResponse& response) override {
    return ExplainHubRefusal(hub_, response);
  }

 private:
  const HubSettings hub_;
  Credentials token_;
};

}  // namespace

HubAddress::HubAddress(std::string_view address)
    : root(JoinPath(address.substr(0, RootLength(address)), "")),
      path(address.substr(RootLength(address))) {
  const std::string name = root.starts_with(kDatasets)
                               ? root.substr(kDatasets.size(), root.size() - kDatasets.size() - 1)
                               : "";
  const size_t at = name.find('@');
  repository = name.substr(0, at);
  revision = at == name.npos ? "main" : PercentDecode(name.substr(at + 1));
  if (!IsMadeOf(repository, kRepositoryLetters) || PartsOf(repository, '/').size() != 2 ||
      revision.empty() ||
      Cat("/", repository, "/", revision, "/", path, "/").find("/../") != std::string::npos) {
    Fail(ErrorKind::kUsage,
         "a Hub address must look like hf://datasets/namespace/name[@revision][/path]");
  }
}

HubSettings::HubSettings()
    : endpoint(CleanEndpoint(FirstGiven({Variable("HF_ENDPOINT"), "huggingface.co"}), "https",
                             "HF_ENDPOINT")),
      offline(SaysYes(Variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"))) {
  const std::string home =
      WithHome(FirstGiven({Variable("HF_HOME"),
                           FirstGiven({Variable("XDG_CACHE_HOME"), "~/.cache"}) + "/huggingface"}));
  cache_folder =
      WithHome(FirstGiven({Variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home + "/hub"}));
  if (!SaysYes(Variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) {
    const std::string file = WithHome(FirstGiven({Variable("HF_TOKEN_PATH"), home + "/token"}));
    token = FirstGiven({Trimmed(Variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")),
                        Trimmed(ReadSettingsFile(file).value_or(""))});
  }
}

std::string HubSettings::FolderInCache(const std::string& repository) const {
  const size_t slash = repository.find('/');
  return Cat(cache_folder, "/datasets--", repository.substr(0, slash), "--",
             repository.substr(slash + 1), "/");
}

void AddHubToken(const HubSettings& hub, HttpRequest& request) {
  request.headers.emplace_back("Accept-Encoding", "identity");
  if (!hub.token.empty() && OriginOf(request.url) == OriginOf(hub.endpoint)) {
    request.proof.headers.emplace_back("Authorization", "Bearer " + hub.token);
  }
}

HttpProblem ExplainHubRefusal(const HubSettings& hub, const HttpResponse& response) {
  const std::string_view code = response.Header("X-Error-Code");
  const int status = response.status;
  const std::string_view token = hub.token.empty() ? "; no token was found, so set HF_TOKEN"
                                                   : "; check that the token may read it";
  std::string meaning;
  if (code == "GatedRepo") {
    meaning = Cat("the dataset is gated, and its terms must be accepted on the Hub", token);
  } else if (code == "RevisionNotFound") {
    meaning = "there is no such revision";
  } else if (code == "RepoNotFound" || status == 401) {
    meaning = Cat("there is no such dataset, or it is private", token);
  } else if (status == 402) {
    meaning = "the account's allowance for downloads is used up";
  } else if (status == 429) {
    meaning = Cat("the Hub's rate limit is reached",
                  hub.token.empty() ? ", which is higher with HF_TOKEN" : "");
  }
  const std::string_view message = response.Header("X-Error-Message");
  const bool quotes = !hub.token.empty() && message.find(hub.token) != message.npos;
  HttpProblem problem = ExplainStatus(status, code, quotes ? "" : message, meaning);
  problem.kind = code == "RepoNotFound" ? ErrorKind::kNotFound : problem.kind;
  problem.wait_seconds = status == 429 ? SecondsToReset(response.Header("RateLimit")) : 0;
  return problem;
}

HubApi::HubApi(HubSettings hub, const ClientSettings& settings)
    : hub_(std::move(hub)),
      client_(HttpClient::Make(settings, std::make_unique<HubApiService>(hub_))),
      resolving_(static_cast<ptrdiff_t>(session().most_connections() / 4 + 1)) {}

std::string HubApi::Pin(const HubAddress& address) {
  std::string commit;
  client_->Call(
      {.verb = HttpVerb::kList,
       .address = address.root,
       .action = "look it up",
       // Without a choice of fields, the answer would name every file.
       .request = {.url = Cat(hub_.endpoint, "/api/datasets/", address.repository, "/revision/",
                              PercentEncode(address.revision), "?expand=sha")},
       .check = [&](const HttpResponse& response) {
         commit = TextOf(ParseJson(response.body), "sha");
         return IsMadeOf(commit, "0123456789abcdef") ? "" : "the answer names no commit";
       }});
  return commit;
}

std::string HubApi::FetchTree(const HubAddress& address, const std::string& url) {
  JsonValue files = JsonValue::object();
  std::set<std::string> pages;
  for (std::string next = url; !next.empty();) {
    if (!pages.insert(next).second) {
      Fail(ErrorKind::kIo, address.root, ": the pages of its listing go round in a circle");
    }
    const auto accept = [&](const HttpResponse& response) {
      const JsonValue page = ParseJson(response.body);
      const auto is_sound = [](const JsonValue& entry) {
        return !TextOf(entry, "path").empty() && !TextOf(entry, "type").empty() &&
               (TextOf(entry, "type") != "file" || ParseWholeNumber(TextOf(entry, "size")));
      };
      if (!page.is_array() || !std::all_of(page.begin(), page.end(), is_sound)) {
        return Cat("page ", pages.size(), " of the answer is not a listing");
      }
      for (const JsonValue& entry : page) {
        if (TextOf(entry, "type") == "file") {
          files[TextOf(entry, "path")] = {
              {"size", TextOf(entry, "size")},
              {"oid", FirstGiven({TextOf(MemberOf(entry, "lfs"), "oid"), TextOf(entry, "oid")})}};
        }
      }
      return std::string();
    };
    HttpCall call{.verb = HttpVerb::kList,
                  .address = address.root,
                  .action = "list it",
                  .request = {.url = next},
                  .check = accept};
    const std::optional<HttpResponse> page = pages.size() == 1
                                                 ? CallIfExists(*client_, std::move(call))
                                                 : client_->Call(std::move(call));
    next = page ? NextPage(*page) : "";
  }
  return files.dump();
}

HubFiles HubApi::List(const HubAddress& address, const std::string& commit,
                      const std::string& folder) {
  const std::string url =
      Cat(hub_.endpoint, "/api/datasets/", address.repository, "/tree/", commit,
          folder.empty() ? "" : "/", PercentEncode(folder.substr(0, folder.size() - 1)),
          "?recursive=true&expand=false");
  const JsonValue tree =
      ParseJson(shared_.Get(Cat("hub tree 1 ", url, " ", hub_.token),
                            [&] { return FetchTree(address, url); }, {kListingLife}));
  HubFiles files;
  for (auto file = tree.begin(); file != tree.end(); ++file) {
    files[file.key()] = {ParseWholeNumber(TextOf(*file, "size")).value_or(0), TextOf(*file, "oid")};
  }
  return files;
}

std::string HubApi::ResolverUrl(const HubAddress& address, std::string_view commit) const {
  return Cat(hub_.endpoint, "/datasets/", address.repository, "/resolve/", commit, "/",
             PercentEncodePath(address.path));
}

std::string HubApi::FetchAddress(const HubAddress& address, const std::string& url) {
  const auto target = [](const HttpResponse& response) {
    return response.status / 100 == 2
               ? response.url
               : ResolveUrl(response.url, std::string(response.Header("Location")));
  };
  // Without a Range, which the Hub would make part of the signature.
  const HttpResponse answer = client_->Call(
      {.verb = HttpVerb::kHead,
       .address = address.root + address.path,
       .action = "resolve it",
       .request = {.url = url},
       // Other redirects lead to a repository's new name.
       .stops_at =
           [&](const HttpResponse& response) {
             return !response.Header("X-Linked-Etag").empty() ||
                    OriginOf(target(response)) != OriginOf(url);
           },
       .check =
           [&](const HttpResponse& response) {
             return target(response).starts_with(url.starts_with("https:") ? "https:" : "http")
                        ? ""
                        : "its redirect leads to no secure address";
           }});
  const uint64_t now = SecondsSince1970();
  const uint64_t life = std::min(SecondsOfLife(target(answer), answer), 24 * kUsualAddressSeconds);
  // One that is about to expire is of no use to a process that has just asked for it.
  return JsonValue{
      {"url", target(answer)}, {"expiry", now + life}, {"shared_until", now + life - life / 8}}
      .dump(-1, ' ', false, JsonValue::error_handler_t::replace);
}

Credential HubApi::Resolve(const HubAddress& address, const std::string& commit,
                           const Credential& old) {
  while (!resolving_.try_acquire_for(std::chrono::milliseconds(100))) {
    ThrowIfCancelled();
  }
  const std::shared_ptr<void> turn(nullptr, [&](void*) { resolving_.release(); });
  const std::string url = ResolverUrl(address, commit);
  const auto time = [](const JsonValue& value, const char* name) {
    return ParseWholeNumber(TextOf(value, name)).value_or(0);
  };
  const auto is_newer = [&](std::string_view stored) {
    const JsonValue value = ParseJson(stored);
    return time(value, "shared_until") > SecondsSince1970() && TextOf(value, "url") != old.token;
  };
  const JsonValue found =
      ParseJson(shared_.Get(Cat("hub address 1 ", url, " ", hub_.token),
                            [&] { return FetchAddress(address, url); }, {.accept = is_newer}));
  return {.token = TextOf(found, "url"), .expiry = time(found, "expiry")};
}

}  // namespace pqfeed
