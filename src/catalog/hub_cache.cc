#include "catalog/hub_cache.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "catalog/file_names.h"
#include "catalog/wording.h"
#include "io/path.h"

namespace pqfeed {
namespace {

constexpr std::string_view kSnapshots = "snapshots/";

/// The folders like …/snapshots/COMMIT/ that the files lie in, where COMMIT is below `root`.
std::set<std::string> FindRevisions(const std::string& root, const std::vector<FileInfo>& files) {
  std::set<std::string> revisions;
  for (const FileInfo& file : files) {
    const size_t at = file.path.find(kSnapshots, ParentFolder(root).size());
    const size_t end = at == std::string::npos ? at : file.path.find('/', at + kSnapshots.size());
    if (end != std::string::npos && (at == 0 || file.path[at - 1] == '/')) {
      revisions.insert(file.path.substr(0, end + 1));
    }
  }
  return revisions;
}

bool IsRepository(Store& store, const std::string& folder) {
  return FolderName(RealFolder(folder)).starts_with("datasets--") || store.Stat(folder + "refs/") ||
         store.Stat(folder + "blobs/");
}

}  // namespace

std::optional<std::string> FindCachedRevision(Store& store, const std::string& root,
                                              const std::vector<FileInfo>& files) {
  const std::set<std::string> revisions = FindRevisions(root, files);
  if (revisions.empty()) {
    return std::nullopt;
  }
  const std::string snapshots(ParentFolder(*revisions.begin()));
  const std::string repository(ParentFolder(snapshots));
  if (!IsRepository(store, repository)) {
    return std::nullopt;
  }
  if (repository.size() > root.size()) {
    Fail(ErrorKind::kUsage, root, " holds datasets in the Hub's cache; open one of them, such as ",
         repository);
  }
  if (const auto main = store.Stat(repository + "refs/main"); main && !main->is_folder) {
    std::string commit = ReadWholeFile(store, *main);
    commit.erase(commit.find_last_not_of(" \r\n") + 1);
    if (const auto found = revisions.find(Cat(snapshots, commit, "/")); found != revisions.end()) {
      return *found;
    }
  } else if (revisions.size() == 1) {
    return *revisions.begin();
  }
  Fail(ErrorKind::kUsage, repository, "refs/main names none of the cached revisions; open one of ",
       ListNames(std::vector(revisions.begin(), revisions.end()), 5));
}

}  // namespace pqfeed
