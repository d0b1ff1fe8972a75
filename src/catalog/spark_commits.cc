#include "catalog/spark_commits.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "base/fail.h"
#include "base/parallel.h"
#include "catalog/file_names.h"
#include "io/path.h"

namespace pqfeed {
namespace {

using Json = nlohmann::json;
using NameSet = std::set<std::string, std::less<>>;

template <typename Read>
void ReadRecord(Store& store, const FileInfo& file, const Read& read) {
  try {
    read(ReadWholeFile(store, file));
  } catch (const Json::exception& error) {
    Corrupt(file.path, ": this record of Spark's cannot be read (", error.what(),
            "); to read files whether or not they were committed, name them in a list");
  }
}

/// The batches since the last one that sums up all before it, which is N.compact.
std::vector<FileInfo> CurrentBatches(Store& store, const std::string& log) {
  std::map<uint64_t, FileInfo> batches;
  uint64_t first = 0;
  for (const FileInfo& file : store.Children(log)) {
    const std::string_view name = BaseName(file.path);
    uint64_t number = 0;
    const std::string_view suffix(std::from_chars(name.begin(), name.end(), number).ptr,
                                  name.end());
    if (suffix.size() < name.size() && (suffix.empty() || suffix == ".compact")) {
      batches[number] = file;
      first = suffix.empty() ? first : std::max(first, number);
    }
  }
  std::vector<FileInfo> current;
  for (auto batch = batches.find(first); batch != batches.end(); ++batch) {
    current.push_back(batch->second);
  }
  if (!batches.empty() && current.size() != batches.rbegin()->first - first + 1) {
    Corrupt(log, " lacks some of its batches from number ", first,
            " on; to read files whether or not they were committed, name them in a list");
  }
  return current;
}

/// The marks in one folder.
struct Transactions {
  NameSet started;
  NameSet committed;
  NameSet added;
  NameSet removed;

  /// A file is named like part-00000-tid-123-….
  bool Shows(std::string_view name) const {
    constexpr std::string_view kTag = "-tid-";
    const size_t tag = name.find(kTag);
    std::string_view id = tag == name.npos ? "" : name.substr(tag + kTag.size());
    id = id.substr(0, id.find('-'));
    return !removed.contains(name) &&
           (committed.contains(id) ? added.contains(name) : !started.contains(id));
  }
};

Transactions ReadTransactions(Store& store, const std::string& folder) {
  constexpr std::string_view kStarted = "_started_";
  constexpr std::string_view kCommitted = "_committed_";
  Transactions found;
  for (const FileInfo& mark : store.Children(folder)) {
    const std::string_view name = BaseName(mark.path);
    if (name.starts_with(kStarted)) {
      found.started.emplace(name.substr(kStarted.size()));
    } else if (name.starts_with(kCommitted)) {
      found.committed.emplace(name.substr(kCommitted.size()));
      ReadRecord(store, mark, [&](const std::string& text) {
        const Json record = Json::parse(text);
        found.added.merge(record.at("added").get<NameSet>());
        found.removed.merge(record.at("removed").get<NameSet>());
      });
    }
  }
  return found;
}

}  // namespace

void KeepStreamed(Store& store, const std::string& sink, const std::string& folder,
                  std::vector<FileInfo>& files) {
  // By name, which has a UUID in it, since the log says where the files lay when it was written.
  NameSet listed;
  for (const FileInfo& batch : CurrentBatches(store, sink + "_spark_metadata/")) {
    ReadRecord(store, batch, [&](const std::string& text) {
      std::istringstream lines(text);
      std::string line;
      if (!std::getline(lines, line) || line != "v1") {
        Fail(ErrorKind::kUnsupported, batch.path, ": only version v1 of this log can be read");
      }
      while (std::getline(lines, line)) {
        const Json entry = Json::parse(line);
        const std::string name(BaseName(entry.at("path").get<std::string>()));
        if (entry.value("action", "add") == "add") {
          listed.insert(name);
        } else {
          listed.erase(name);
        }
      }
    });
  }
  std::erase_if(files, [&](const FileInfo& file) {
    return file.path.starts_with(folder) && !listed.contains(BaseName(file.path));
  });
}

void KeepCommittedByDatabricks(Store& store, std::vector<FileInfo>& files) {
  std::map<std::string, Transactions, std::less<>> by_folder;
  std::vector<decltype(by_folder)::iterator> folders;
  for (const FileInfo& file : files) {
    if (const auto [at, added] = by_folder.try_emplace(std::string(FolderOf(file.path))); added) {
      folders.push_back(at);
    }
  }
  ParallelFor(folders.size(), RequestsAtOnce(store),
              [&](size_t i) { folders[i]->second = ReadTransactions(store, folders[i]->first); });
  std::erase_if(files, [&](const FileInfo& file) {
    return !by_folder.find(FolderOf(file.path))->second.Shows(BaseName(file.path));
  });
}

}  // namespace pqfeed
