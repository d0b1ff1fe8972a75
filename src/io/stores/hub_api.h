#pragma once

#include <map>
#include <memory>
#include <optional>
#include <semaphore>
#include <string>

#include "io/host_cache.h"
#include "io/http/client.h"

namespace pqfeed {

/// The parts of hf://datasets/namespace/name[@revision][/path].
struct HubAddress {
  /// Throws kUsage.
  explicit HubAddress(std::string_view address);

  /// Up to the path, as it was written, with a last slash.
  std::string root;
  std::string repository;
  std::string revision;
  std::string path;
};

/// From the variables and files that huggingface_hub follows.
struct HubSettings {
  HubSettings();

  /// Where huggingface_hub keeps what it has downloaded of a repository, with a last slash.
  std::string FolderInCache(const std::string& repository) const;

  std::string endpoint;
  std::string token;
  std::string cache_folder;
  bool offline;
};

struct HubFile {
  uint64_t size = 0;
  /// The hash of its content.
  std::string oid;
};
/// By their paths in the repository.
using HubFiles = std::map<std::string, HubFile>;

/// Gives the token to a request for the Hub itself, and to no other.
void AddHubToken(const HubSettings& hub, HttpRequest& request);
/// For an answer of the Hub itself that is not 2xx.
HttpProblem ExplainHubRefusal(const HubSettings& hub, const HttpResponse& response);

/// The requests that the Hub rations. What cannot change is asked once for the whole host.
/// Thread-safe.
class HubApi {
 public:
  HubApi(HubSettings hub, const ClientSettings& settings);

  const HubSettings& hub() const { return hub_; }
  HttpSession& session() const { return client_->session(); }

  /// The commit that the address's revision is now.
  std::string Pin(const HubAddress& address);
  /// At any depth below a folder, which is empty or has a last slash. None if it does not exist.
  HubFiles List(const HubAddress& address, const std::string& commit, const std::string& folder);
  /// Answers each request for the file with a redirect.
  std::string ResolverUrl(const HubAddress& address, std::string_view commit) const;
  /// The file's signed address, as Credential::token. It is newer than `old`, unless the Hub gives
  /// that again.
  Credential Resolve(const HubAddress& address, const std::string& commit, const Credential& old);

 private:
  std::string FetchTree(const HubAddress& address, const std::string& url);
  std::string FetchAddress(const HubAddress& address, const std::string& url);

  const HubSettings hub_;
  const std::shared_ptr<HttpClient> client_;
  const HostCache shared_ = HostCache::Default();
  /// Each takes a connection and a lock file.
  std::counting_semaphore<> resolving_;
};

}  // namespace pqfeed
