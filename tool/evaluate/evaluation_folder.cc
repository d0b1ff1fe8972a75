#include "evaluate/evaluation_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "common/files.h"
#include "evaluate/results_file.h"

namespace pqfeed {

namespace fs = std::filesystem;

EvaluationFolder::EvaluationFolder(const std::string& path, Collective& ranks) {
  if (ranks.rank() == 0) {
    path_ = path.empty() ? NewResultsFolder("evaluate") : path;
    MakeOutputFolder(path_);
    token_ = fs::canonical(path_);
    lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Some network file systems have no such locks, which is no reason to stop.
    if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      close(lock_);
      Fail(ErrorKind::kUsage, path_, " is in use by another evaluation; choose another -o");
    }
  }
  path_ = ranks.Broadcast(path_);
  token_ = ranks.Broadcast(token_);
}

EvaluationFolder::~EvaluationFolder() {
  if (lock_ >= 0) {
    close(lock_);
  }
}

std::optional<Record> EvaluationFolder::Saved(const Record& fresh, bool force,
                                              Collective& ranks) const {
  const fs::path file = fs::path(path_) / kEvaluationFileName;
  Json saved;
  if (ranks.rank() == 0 && fs::exists(file)) {
    try {
      saved = RecordJson(LoadResults(file)->records().front());
    } catch (const Error&) {
      saved = {{"identity", ""}};  // not ours
    }
    if (saved.at("identity") != fresh.identity) {
      if (!force) {
        Fail(ErrorKind::kUsage, file.string(),
             " holds a different evaluation (other settings, data, ",
             "machine or version), which would be lost; choose another -o, or replace it with "
             "--force");
      }
      saved = nullptr;
    }
  }
  saved = Unpack(ranks.Broadcast(Pack(saved)));
  return saved.is_null() ? std::nullopt : std::optional(ParseRecord(saved));
}

}  // namespace pqfeed
