#include "io/local/private_files.h"

#include <pthread.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <set>

#include "base/cancel.h"
#include "base/hash.h"

namespace pqfeed {

namespace {

constexpr std::string_view kNameDigits = "0123456789abcdef";
constexpr size_t kNameLength = 32;

/// A child that kept these descriptors would keep the locks after its parent's death.
struct LockDescriptors {
  std::mutex mutex;
  std::set<int> open;
};

LockDescriptors& Locks() {
  static LockDescriptors* const locks = [] {
    auto* const made = new LockDescriptors;
    static LockDescriptors* const known = made;
    pthread_atfork([] { known->mutex.lock(); }, [] { known->mutex.unlock(); },
                   [] {
                     std::ranges::for_each(known->open, close);
                     known->open.clear();
                     known->mutex.unlock();
                   });
    return made;
  }();
  return *locks;
}

/// A folder that was deleted may have been made again by another user.
bool IsOwnFile(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

}  // namespace

bool IsAt(int fd, const std::string& path) {
  struct stat held{};
  struct stat named{};
  return fstat(fd, &held) == 0 && lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

std::string HashedName(std::string_view key) {
  std::string name;
  for (const uint64_t half : Hash128(key)) {
    for (int shift = 60; shift >= 0; shift -= 4) {
      name += kNameDigits[(half >> shift) & 15];
    }
  }
  return name;
}

int MakePrivateFolder(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(folder).parent_path(), ignored);
  struct stat status{};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    return errno;
  }
  if (!S_ISDIR(status.st_mode)) {
    return ENOTDIR;
  }
  if (status.st_uid != geteuid()) {
    return EACCES;
  }
  return (status.st_mode & 077) == 0 || chmod(folder.c_str(), 0700) == 0 ? 0 : errno;
}

int64_t WallNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::vector<PrivateFile> ListPrivateFiles(const std::string& folder, std::string_view suffix) {
  std::vector<PrivateFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    struct stat status{};
    if (name.size() == kNameLength + suffix.size() && name.ends_with(suffix) &&
        name.find_first_not_of(kNameDigits) >= kNameLength &&
        lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      files.push_back(
          {entry->path(), static_cast<uint64_t>(status.st_size), ModifiedNanoseconds(status)});
    }
  }
  std::ranges::sort(files, {}, &PrivateFile::mtime_ns);
  return files;
}

Descriptor OpenPrivateFile(const std::string& path, int flags) {
  Descriptor fd(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  return fd && IsOwnFile(fd.get()) ? std::move(fd) : Descriptor();
}

bool ReadWhole(int fd, uint64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    const ssize_t count = pread(fd, out.data(), out.size(), static_cast<off_t>(offset));
    if (count > 0) {
      offset += count;
      out = out.subspan(count);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool WriteWhole(int fd, uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count > 0) {
      offset += count;
      bytes = bytes.subspan(count);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

LockedFile::LockedFile(const std::string& path, const std::function<bool()>& keep_waiting) {
  using std::chrono::microseconds;
  for (microseconds pause(50);; pause = std::min(pause * 2, microseconds(10'000))) {
    {
      const std::lock_guard lock(Locks().mutex);
      fd_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
      if (fd_ < 0) {
        return;
      }
      Locks().open.insert(fd_);
    }
    const int code = !IsOwnFile(fd_) ? EACCES : flock(fd_, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    if (code == 0 && IsAt(fd_, path)) {
      return;
    }
    Close();
    if ((code != 0 && code != EWOULDBLOCK && code != EINTR) || !keep_waiting()) {
      return;
    }
    SleepOrCancel(pause);
  }
}

LockedFile::~LockedFile() { Close(); }

void LockedFile::Close() {
  const std::lock_guard lock(Locks().mutex);
  if (Locks().open.erase(fd_) != 0) {
    close(fd_);
  }
  fd_ = -1;
}

}  // namespace pqfeed
