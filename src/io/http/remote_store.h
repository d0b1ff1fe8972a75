#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/http/client.h"
#include "io/store.h"

namespace pqfeed {

/// What every store over HTTP shares. `reads` are GETs, failed ones included. An open costs no
/// request: each read names the listed version, and its response is checked against it.
class RemoteStore : public Store {
 public:
  explicit RemoteStore(std::shared_ptr<HttpClient> client) : client_(std::move(client)) {}

  StoreTraits traits() const override {
    return {.remote = true, .endpoint = client_->session().service().endpoint()};
  }
  StorageCosts costs() const override { return client_->session().timing().costs(); }
  IoStats stats() const override { return client_->session().stats(); }
  void ExpectOutages() override { client_->session().ExpectOutages(); }

  std::vector<FileInfo> Children(const std::string& folder) final { return Entries(folder, false); }
  std::vector<FileInfo> List(const std::string& folder,
                             const std::function<bool(std::string_view)>& skip) final;
  std::shared_ptr<File> Open(const FileInfo& info) override { return OpenObject(info, ""); }

  /// These three refuse, unless a store has them.
  void MakeFolder(const std::string& path) override;
  std::unique_ptr<NewFile> Create(const std::string& path) override;
  void Remove(const std::string& path) override;
  std::optional<uint64_t> FreeBytes(const std::string& /*path*/) final { return std::nullopt; }

 protected:
  /// The objects at any depth, or else the objects and folders directly in it. All of them, or it
  /// throws.
  virtual std::vector<FileInfo> Entries(const std::string& folder, bool recursive) = 0;

  std::shared_ptr<File> OpenObject(const FileInfo& info, std::string shared_name);
  const std::shared_ptr<HttpClient>& client() const { return client_; }

 private:
  const std::shared_ptr<HttpClient> client_;
};

/// Empty if the server says that there is no such thing.
std::optional<HttpResponse> CallIfExists(HttpClient& client, HttpCall call);

}  // namespace pqfeed
