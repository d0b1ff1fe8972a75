#include "evaluate/data_location.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/fail.h"
#include "common/files.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

/// All that is in the folder will be removed, so it must not be a link to some other.
void MakeOwnFolder(const std::string& path) {
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    Fail(ErrorKind::kIo, path, ": cannot make a folder for the data: ", std::strerror(errno));
  }
  struct stat found{};
  if (lstat(path.c_str(), &found) != 0 || !S_ISDIR(found.st_mode)) {
    Fail(ErrorKind::kIo, path, ": is in the way of the data; move it");
  }
}

std::string ParentFolder(Place place, const EvaluationSettings& settings) {
  return place == Place::kTmpfs ? "/dev/shm" : settings.data_folder;
}

}  // namespace

DataLocation::OwnedFolder::~OwnedFolder() {
  std::error_code error;
  if (!path.empty()) {
    std::filesystem::remove_all(path, error);
  }
  if (error) {
    Warn(Cat(path, ": cannot remove the generated data: ", error.message()));
  }
}

DataLocation::DataLocation(Place place, const std::string& name, const EvaluationSettings& settings,
                           Collective& ranks)
    : data_(std::filesystem::path(ParentFolder(place, settings)) / name) {
  if (data_.starts_with('-') || IsOverride(data_)) {
    data_.insert(0, "./");  // it will be a word of a command
  }
  if (ranks.rank() == 0) {
    MakeOutputFolder(ParentFolder(place, settings));
    MakeOwnFolder(data_);
    const bool kept = settings.keep_data && (place == Place::kDisk || place == Place::kDirect);
    folder_.path = kept ? "" : data_;
    Say(Cat("writing data in ", data_,
            kept ? ", where it will stay" : ", to be removed after use"));
  }
  if (!IsS3(place)) {
    ranks.Barrier();
    return;
  }
  Workload carrier;
  if (ranks.rank() == 0) {
    server_ = std::make_unique<S3Server>(data_);
    carrier.s3 = server_->options();
    carrier.data_folder = server_->address() + "/flux";
  }
  carrier = DeserializeWorkload(ranks.Broadcast(SerializeWorkload(carrier)));
  s3_ = carrier.s3;
  data_ = carrier.data_folder;
}

void DataLocation::AddLatency(Collective& ranks) {
  if (server_) {
    server_->AddLatency();
  }
  s3_.endpoint_url = ranks.Broadcast(server_ ? server_->options().endpoint_url : "");
}

void DataLocation::Connect(Workload& workload) const {
  if (!s3_.endpoint_url.empty()) {
    workload.s3 = s3_;
  }
}

}  // namespace pqfeed
