#include "io/stores/hub_downloads.h"

#include <unistd.h>

#include "base/fail.h"
#include "io/stores/documents.h"

namespace pqfeed {

std::string DownloadedCommit(const HubSettings& hub, const HubAddress& address) {
  const std::string folder = hub.FolderInCache(address.repository);
  std::string commit(
      Trimmed(ReadSettingsFile(Cat(folder, "refs/", address.revision)).value_or(address.revision)));
  if (commit.size() != 40 || !IsMadeOf(commit, "0123456789abcdef")) {
    Fail(ErrorKind::kNotFound, address.root, ": HF_HUB_OFFLINE is set, and ", folder,
         " does not have the revision ", address.revision);
  }
  return commit;
}

std::optional<HubFiles> KeptListing(const HubSettings& hub, const HubAddress& address,
                                    const std::string& commit) {
  const JsonValue tree = ParseJson(
      ReadSettingsFile(Cat(hub.FolderInCache(address.repository), "trees/", commit, ".json"))
          .value_or(""));
  const JsonValue& listed = MemberOf(tree, "files");
  if (TextOf(tree, "format_version") != "1" || !listed.is_object()) {
    return std::nullopt;
  }
  HubFiles files;
  for (auto file = listed.begin(); file != listed.end(); ++file) {
    files[file.key()] = {ParseWholeNumber(TextOf(*file, "size")).value_or(0),
                         FirstGiven({TextOf(*file, "lfs_sha256"), TextOf(*file, "blob_id")})};
  }
  return files;
}

HubFiles DownloadedFiles(Store& local, const HubSettings& hub, const HubAddress& address,
                         const std::string& commit) {
  const std::string snapshot =
      Cat(hub.FolderInCache(address.repository), "snapshots/", commit, "/");
  HubFiles files;
  if (local.Stat(snapshot)) {
    for (const FileInfo& file : local.List(snapshot, [](std::string_view) { return false; })) {
      files[file.path.substr(snapshot.size())] = {file.size};
    }
  }
  return files;
}

std::optional<FileInfo> FindDownload(Store& local, const HubSettings& hub,
                                     const HubAddress& address, std::string_view commit,
                                     const HubFile& file) {
  const std::string folder = hub.FolderInCache(address.repository);
  // Another commit may have brought the same content.
  for (const std::string& path : {Cat(folder, "snapshots/", commit, "/", address.path),
                                  Cat(folder, "blobs/", PercentEncode(file.oid))}) {
    if (access(path.c_str(), R_OK) == 0) {
      if (std::optional<FileInfo> found = local.Stat(path);
          found && !found->is_folder && found->size == file.size) {
        return found;
      }
    }
  }
  return std::nullopt;
}

}  // namespace pqfeed
