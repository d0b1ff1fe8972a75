#include "catalog/logs.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/parallel.h"
#include "catalog/file_names.h"
#include "catalog/spark_commits.h"
#include "catalog/table_plan.h"
#include "catalog/wording.h"
#include "io/http/response.h"
#include "io/path.h"

namespace pqfeed {
namespace {

/// In the order of Kind.
constexpr std::array<std::string_view, 4> kLogFolders = {"_delta_log/", "metadata/", ".hoodie/",
                                                         "_spark_metadata/"};

bool HasLog(Store& store, const LoggedFolder& folder) {
  const std::string log = Cat(folder.root, kLogFolders[static_cast<size_t>(folder.kind)]);
  try {
    const std::optional<FileInfo> info = store.Stat(log);
    return info && info->is_folder &&
           (folder.kind != LoggedFolder::Kind::kIceberg ||
            std::ranges::any_of(store.Children(log), [](const FileInfo& file) {
              return file.path.ends_with(".metadata.json");
            }));
  } catch (const HttpRefusal& refusal) {
    if (refusal.status() / 100 != 4 || refusal.failure() != Failure::kFinal) {
      throw;
    }
    return false;  // keys may be good for one folder alone
  } catch (const Error& error) {
    if (store.traits().remote || error.kind() != ErrorKind::kIo || !store.Stat(log)) {
      throw;
    }
    return false;  // someone else's metadata/
  }
}

void AddEveryKind(std::string_view root, std::vector<LoggedFolder>& candidates) {
  for (const LoggedFolder::Kind kind :
       {LoggedFolder::Kind::kDelta, LoggedFolder::Kind::kIceberg, LoggedFolder::Kind::kHudi,
        LoggedFolder::Kind::kSparkStream}) {
    candidates.push_back({kind, std::string(root)});
  }
}

/// Those of the candidates that have their log, in the same order.
std::vector<LoggedFolder> Probe(Store& store, std::vector<LoggedFolder> candidates) {
  ParallelFor(candidates.size(), RequestsAtOnce(store), [&](size_t i) {
    if (!HasLog(store, candidates[i])) {
      candidates[i].root.clear();
    }
  });
  std::erase_if(candidates, [](const LoggedFolder& folder) { return folder.root.empty(); });
  return candidates;
}

/// By the folders of the files, the outermost log below the location that is above each.
std::map<std::string, LoggedFolder> FindLogsBelow(Store& store, const std::string& root,
                                                  const std::vector<FileInfo>& files) {
  std::set<std::string_view> folders;
  for (const FileInfo& file : files) {
    for (std::string_view folder = FolderOf(file.path); folder.size() > root.size();
         folder = ParentFolder(folder)) {
      if (!folders.insert(folder).second) {
        break;
      }
    }
  }
  std::map<std::string, LoggedFolder> found;
  std::string_view last;
  for (const std::string_view folder : folders) {
    if (last.empty() || !folder.starts_with(last)) {
      std::vector<LoggedFolder> candidates;
      AddEveryKind(folder, candidates);
      candidates = Probe(store, std::move(candidates));
      if (candidates.empty()) {
        continue;
      }
      last = folder;
      found[std::string(folder)] = {candidates[0].kind, RealFolder(candidates[0].root)};
    }
  }
  return found;
}

}  // namespace

std::optional<LoggedFolder> FindLogAround(Store& store, const Location& location,
                                          const Walk& walk) {
  const std::string real = RealFolder(location.root);
  const size_t top = RootLength(real);
  std::vector<LoggedFolder> candidates;
  if (walk.saw_log || location.kind == Location::Kind::kFile) {
    AddEveryKind(real, candidates);
  }
  // Hudi and Spark put files only in partitions, which spares a plain folder some requests.
  bool in_partition = true;
  for (std::string_view folder = real; folder.size() > top && !IsBookkeeping(FolderName(folder));
       folder = ParentFolder(folder)) {
    in_partition = walk.saw_log || (in_partition && FolderName(folder).find('=') != folder.npos);
    AddEveryKind(ParentFolder(folder), candidates);
    candidates.resize(candidates.size() - (in_partition ? 0 : 2));
  }
  candidates = Probe(store, std::move(candidates));
  return candidates.empty() ? std::nullopt : std::optional(candidates[0]);
}

void RefuseTable(const LoggedFolder& folder, Interface interface) {
  const std::string_view as_stored =
      interface == Interface::kPython ? "pass a list of them to Dataset"
      : interface == Interface::kCpp  ? "pass a list of them to Reader::OpenAll"
                                      : "name a folder of links to them";
  const std::string way_on =
      Cat("read files as they are stored, deleted rows included, ", as_stored);
  if (folder.kind == LoggedFolder::Kind::kHudi) {
    Fail(ErrorKind::kUnsupported, folder.root, " is a Hudi table, which pqfeed cannot read. To ",
         way_on);
  }
  if (folder.kind != LoggedFolder::Kind::kSparkStream) {
    const bool delta = folder.kind == LoggedFolder::Kind::kDelta;
    throw TableNeedsPlan(Cat(folder.root, delta ? " is a Delta" : " is an Iceberg",
                             " table, which is read only from Python, with the extra pqfeed[",
                             delta ? "delta" : "iceberg", "]. To ", way_on),
                         delta ? "Delta" : "Iceberg", folder.root);
  }
}

void KeepCommitted(Store& store, const Location& location, const Walk& walk,
                   const std::optional<LoggedFolder>& around, Interface interface,
                   std::vector<FileInfo>& files) {
  std::map<std::string, LoggedFolder> logs;
  if (around) {
    logs[location.root] = *around;
  } else if (walk.saw_log) {
    logs = FindLogsBelow(store, location.root, files);
  }
  for (const auto& [folder, log] : logs) {
    const auto outside = std::ranges::find_if(
        files, [&](const FileInfo& file) { return !file.path.starts_with(folder); });
    if (log.kind != LoggedFolder::Kind::kSparkStream && outside != files.end()) {
      Fail(ErrorKind::kUsage, location.root, " holds the table ", folder,
           " and other data, such as ", outside->path, "; open one of them");
    }
    if (log.kind != LoggedFolder::Kind::kSparkStream &&
        !log.root.starts_with(RealFolder(location.root))) {
      Fail(ErrorKind::kUsage, folder, " is a link to a table; open it by that path");
    }
    RefuseTable(log, interface);
    KeepStreamed(store, log.root, folder, files);
  }
  if (walk.saw_commit_marks) {
    KeepCommittedByDatabricks(store, files);
  }
}

}  // namespace pqfeed
