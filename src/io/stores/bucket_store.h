#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/http/remote_store.h"

namespace pqfeed {

/// The parts of scheme://bucket/key.
struct BucketAddress {
  /// Throws kUsage, without echoing an address that may hold keys.
  explicit BucketAddress(std::string_view address);

  /// Up to the key, with a last slash.
  std::string root;
  std::string bucket;
  /// What follows the @ of Azure's container@host.
  std::string host;
  std::string key;
};

/// A store whose objects have flat keys, in which slashes stand for folders.
class BucketStore : public RemoteStore {
 public:
  using RemoteStore::RemoteStore;

  std::optional<FileInfo> Stat(const std::string& path) final;

 protected:
  struct PageRequest {
    std::string prefix;
    /// "/", or empty for any depth.
    std::string delimiter;
    /// Empty for as many as the server gives.
    std::string most;
    /// Empty for the first page.
    std::string token;
  };
  struct Page {
    /// With bare keys as their paths; those of folders end in a slash.
    std::vector<FileInfo> entries;
    bool is_last = false;
    std::string next;
    /// The bucket and the prefix, as the server names them.
    std::string subject;
    /// False if something in it is missing or is not what was asked for.
    bool is_sound = true;
  };

  /// Empty if there is no such object.
  virtual std::optional<FileInfo> FindObject(const std::string& address);
  virtual std::string PageQuery(const PageRequest& request) const = 0;
  /// Empty if it is not a listing.
  virtual std::optional<Page> ParsePage(const PageRequest& request,
                                        const std::string& text) const = 0;

 private:
  class Listing;

  /// The empty objects that some tools mark folders with are left out.
  std::vector<FileInfo> Entries(const std::string& folder, bool recursive) final;
  /// Whether any key begins with the folder's name and a slash. A bucket always is a folder.
  bool IsFolder(const std::string& folder);
};

/// One HEAD. Empty if there is no such object.
std::optional<FileInfo> HeadObject(HttpClient& client, const std::string& address);

}  // namespace pqfeed
