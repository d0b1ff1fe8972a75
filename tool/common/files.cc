#include "common/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <utility>

#include "base/fail.h"
#include "base/units.h"
#include "write/destination.h"

namespace pqfeed {

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  if (struct stat found{}; stat(path_.c_str(), &found) == 0 && !S_ISREG(found.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Renaming onto a link would replace the link and not its file.
    if (std::error_code error; std::filesystem::is_symlink(path_, error)) {
      const std::string target = std::filesystem::canonical(path_, error);
      path_ = error ? path_ : target;
    }
    const std::filesystem::path place(path_);
    temporary_ = place.parent_path() / Cat(".", place.filename().string(), ".", getpid(), ".tmp");
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    FailToWrite();
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  if (!temporary_.empty()) {
    unlink(temporary_.c_str());
  }
}

void AtomicFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      FailToWrite();
    }
  }
}

void AtomicFile::Commit() {
  if (close(std::exchange(descriptor_, -1)) != 0 ||
      (!temporary_.empty() && rename(temporary_.c_str(), path_.c_str()) != 0)) {
    FailToWrite();
  }
  temporary_.clear();
}

void AtomicFile::FailToWrite() const {
  Fail(ErrorKind::kIo, path_, ": cannot write: ", std::strerror(errno));
}

std::string ReadSmallFile(const std::string& path, uint64_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  std::array<char, 4096> piece{};
  while (file && content.size() <= max_bytes) {
    file.read(piece.data(), piece.size());
    content.append(piece.data(), static_cast<size_t>(file.gcount()));
  }
  if (content.size() > max_bytes) {
    Fail(ErrorKind::kUsage, path, ": larger than the limit of ", FormatBytes(max_bytes));
  }
  if (!file.eof()) {
    Fail(errno == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, path,
         ": cannot read: ", std::strerror(errno));
  }
  return content;
}

void MakeOutputFolder(const std::string& path) {
  RefuseNewTrainFolder(path);
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (!error && access(path.c_str(), W_OK | X_OK) != 0) {
    error.assign(errno, std::generic_category());
  }
  if (error) {
    Fail(ErrorKind::kIo, path, ": cannot write results there: ", error.message());
  }
}

std::string NewResultsFolder(std::string_view command) {
  MakeOutputFolder("pqfeed-results");
  const time_t now = time(nullptr);
  tm local{};
  std::array<char, 32> stamp{};
  strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string stem = Cat("pqfeed-results/", command, "-", stamp.data());
  for (int attempt = 1;; ++attempt) {
    std::string path = attempt == 1 ? stem : Cat(stem, "-", attempt);
    if (mkdir(path.c_str(), 0777) == 0) {
      return path;
    }
    if (errno != EEXIST) {
      Fail(ErrorKind::kIo, path, ": cannot make the folder: ", std::strerror(errno));
    }
  }
}

}  // namespace pqfeed
