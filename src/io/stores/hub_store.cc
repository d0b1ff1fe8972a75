#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/fail.h"
#include "io/http/remote_store.h"
#include "io/local/local_store.h"
#include "io/path.h"
#include "io/stores/hub_api.h"
#include "io/stores/hub_downloads.h"
#include "io/stores/stores.h"

namespace pqfeed {

namespace {

/// Each costs a rationed request. Past this many, the whole repository is listed.
constexpr size_t kMostListedFolders = 16;

/// A version is "commit/hash", so that a process which is given a listing reads the same commit.
std::string CommitOf(const FileInfo& file) { return file.etag.substr(0, file.etag.find('/')); }

/// Reads files from the signed addresses that the Hub resolves them to.
class HubFileService final : public Service {
 public:
  explicit HubFileService(std::shared_ptr<HubApi> api)
      : Service(api->hub().endpoint), api_(std::move(api)) {}

  Credentials* CredentialsFor(const HttpCall& call) override {
    const std::string commit = CommitOf(call.object->info());
    const std::lock_guard lock(mutex_);
    if (unresolved_.contains(call.address)) {
      return nullptr;
    }
    std::unique_ptr<Credentials>& address = addresses_[Cat(commit, call.address)];
    if (!address) {
      // It has no timeout, since it may have to wait out a rate limit.
      address = std::make_unique<Credentials>(
          [api = api_, file = HubAddress(call.address), commit](const Credential& old) {
            try {
              return api->Resolve(file, commit, old);
            } catch (const HttpRefusal& refusal) {
              if (api->session().PolicyFor({}, refusal.failure()).patience.count() == 0) {
                throw;
              }
              Fail(refusal.kind(), refusal.what());  // it has had all the patience there is
            }
          },
          UINT64_MAX);
    }
    return address.get();
  }

  void Prepare(const HttpCall& call, const Credential& address, HttpRequest& request) override {
    request.url = address.empty()
                      ? api_->ResolverUrl(HubAddress(call.address), CommitOf(call.object->info()))
                      : address.token;
    AddHubToken(api_->hub(), request);
  }

  HttpProblem Explain(const HttpCall& call, const HttpRequest& sent,
                      const HttpResponse& response) override {
    HttpProblem problem = ExplainHubRefusal(api_->hub(), response);
    const int status = response.status;
    if (!sent.url.starts_with(
            api_->ResolverUrl(HubAddress(call.address), CommitOf(call.object->info())))) {
      const uint64_t wait_seconds = problem.wait_seconds;
      problem = ExplainStatus(status);
      problem.wait_seconds = wait_seconds;
      problem.stale_credential =
          status == 400 || status == 401 || status == 403 || status == 404 || status == 410;
    }
    return problem;
  }

  /// Should a signature hold only for the range that it was asked with, each read asks the Hub.
  bool FallBack(const HttpCall& call) override {
    const std::lock_guard lock(mutex_);
    unresolved_.insert(call.address);
    return true;
  }

  /// A commit cannot change, and the tag of the file's server is not the listed hash.
  std::string VersionOf(const FileInfo& /*object*/, const HttpResponse& /*response*/) override {
    return "";
  }

 private:
  const std::shared_ptr<HubApi> api_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Credentials>> addresses_;
  std::set<std::string> unresolved_;
};

class HubStore final : public RemoteStore {
 public:
  HubStore(const std::shared_ptr<HubApi>& api, const ClientSettings& settings,
           const StorageOptions& options)
      : RemoteStore(HttpClient::Make(settings, std::make_unique<HubFileService>(api))),
        api_(api),
        hub_(api->hub()),
        local_(OpenLocalStore(options)) {}

  StoreTraits traits() const override {
    StoreTraits traits = RemoteStore::traits();
    traits.has_local_copies = true;
    return traits;
  }

  StorageCosts costs() const override {
    if (hub_.offline) {
      return local_->costs();
    }
    // Until a file's server has answered, the Hub's distance is the best guess.
    const StorageCosts own = RemoteStore::costs();
    const StorageCosts hubs = api_->session().timing().costs();
    return own.depth >= hubs.depth ? own : hubs;
  }

  IoStats stats() const override {
    IoStats sum = RemoteStore::stats();
    for (const IoStats& part : {api_->session().stats(), local_->stats()}) {
      sum.opens += part.opens;
      sum.reads += part.reads;
      sum.bytes += part.bytes;
      sum.retries += part.retries;
      sum.wait_ns += part.wait_ns;
      sum.mapped_reads += part.mapped_reads;
      sum.mapped_bytes += part.mapped_bytes;
      for (const auto& [kind, count] : part.requests) {
        sum.requests[kind] += count;
      }
    }
    return sum;
  }

  void ExpectOutages() override {
    RemoteStore::ExpectOutages();
    api_->session().ExpectOutages();
  }
  void ReleaseMappedPages() override { local_->ReleaseMappedPages(); }

  std::optional<FileInfo> Stat(const std::string& path) override {
    const HubAddress address(path);
    const std::string& inner = address.path;
    const std::lock_guard lock(mutex_);
    // What looks like a file is looked for in its folder, where the next one probably is too.
    const std::string parent(FolderOf(inner.substr(0, inner.find_first_of("*?["))));
    const std::string folder = JoinPath(inner, "");
    const bool looks_like_file = BaseName(inner).find('.') != std::string::npos ||
                                 inner.find_first_of("*?[") != std::string::npos;
    for (const std::string& listed : {looks_like_file ? parent : folder, parent}) {
      const Commit& commit = Listed(address, listed);
      if (const auto file = commit.files.find(inner); file != commit.files.end()) {
        return InfoOf(address, commit, *file);
      }
      const auto below = commit.files.lower_bound(folder);
      if (inner.empty() || (below != commit.files.end() && below->first.starts_with(folder))) {
        return FileInfo{.path = path, .is_folder = true};
      }
    }
    return std::nullopt;
  }

  std::shared_ptr<File> Open(const FileInfo& info) override {
    const HubFile file{info.size, info.etag.substr(info.etag.find('/') + 1)};
    if (const auto copy =
            FindDownload(*local_, hub_, HubAddress(info.path), CommitOf(info), file)) {
      return local_->Open(*copy);
    }
    if (hub_.offline) {
      Fail(ErrorKind::kNotFound, info.path,
           " is not in the Hub's cache, and HF_HUB_OFFLINE is set; download the rest of the "
           "dataset, or unset that");
    }
    return OpenObject(
        info, Cat(hub_.endpoint, " ", info.etag, " ", info.size, " ", HubAddress(info.path).path));
  }

 private:
  struct Commit {
    std::string id;
    HubFiles files;
    /// Those whose files are all known.
    std::vector<std::string> folders;
    /// Offline, without a listing: only what was downloaded is known.
    bool is_partial = false;
  };

  static FileInfo InfoOf(const HubAddress& address, const Commit& commit,
                         const HubFiles::value_type& file) {
    return {.path = address.root + file.first,
            .size = file.second.size,
            .etag = Cat(commit.id, "/", file.second.oid)};
  }

  /// With the mutex held. The address's commit, once the files below `folder` are known.
  const Commit& Listed(const HubAddress& address, std::string folder) {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    Commit& commit = commits_[Cat(address.repository, "@", address.revision)];
    try {
      if (commit.id.empty()) {
        commit.id = hub_.offline ? DownloadedCommit(hub_, address) : api_->Pin(address);
      }
      if (std::ranges::any_of(commit.folders, [&](const std::string& known) {
            return folder.starts_with(known);
          })) {
        return commit;
      }
      folder = hub_.offline || commit.folders.size() >= kMostListedFolders ? "" : folder;
      std::optional<HubFiles> files = hub_.offline ? KeptListing(hub_, address, commit.id)
                                                   : api_->List(address, commit.id, folder);
      commit.is_partial = !files;
      commit.files.merge(files ? std::move(*files)
                               : DownloadedFiles(*local_, hub_, address, commit.id));
    } catch (const HttpRefusal&) {
      failure_ = std::current_exception();
      throw;
    }
    commit.folders.push_back(std::move(folder));
    return commit;
  }

  std::vector<FileInfo> Entries(const std::string& path, bool recursive) override {
    const HubAddress address(path);
    const std::string folder = JoinPath(address.path, "");
    const std::lock_guard lock(mutex_);
    const Commit& commit = Listed(address, folder);
    if (commit.is_partial) {
      Fail(ErrorKind::kNotFound, path,
           ": HF_HUB_OFFLINE is set, and the Hub's cache has no listing to show that all its files "
           "were downloaded; fetch it with `hf download --repo-type dataset ",
           address.repository,
           "` of a current huggingface_hub, or to read just what is there, open ",
           hub_.FolderInCache(address.repository), "snapshots/", commit.id);
    }
    std::vector<FileInfo> entries;
    for (auto file = commit.files.lower_bound(folder);
         file != commit.files.end() && file->first.starts_with(folder); ++file) {
      const size_t slash = recursive ? std::string::npos : file->first.find('/', folder.size());
      FileInfo entry =
          slash == std::string::npos
              ? InfoOf(address, commit, *file)
              : FileInfo{.path = address.root + file->first.substr(0, slash), .is_folder = true};
      if (entries.empty() || entries.back().path != entry.path) {
        entries.push_back(std::move(entry));
      }
    }
    return entries;
  }

  const std::shared_ptr<HubApi> api_;
  const HubSettings& hub_;
  const std::shared_ptr<Store> local_;
  std::mutex mutex_;
  std::map<std::string, Commit> commits_;
  /// So that the threads which waited for a listing do not each try again.
  std::exception_ptr failure_;
};

}  // namespace

std::shared_ptr<Store> OpenHubStore(const std::string& address, const StorageOptions& options) {
  [[maybe_unused]] const HubAddress checked(address);
  const ClientSettings settings(options);
  return std::make_shared<HubStore>(std::make_shared<HubApi>(HubSettings(), settings), settings,
                                    options);
}

}  // namespace pqfeed
