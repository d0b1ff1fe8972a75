#include "io/disk_cache/cache_folder.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/checked.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"
#include "io/path.h"

namespace pqfeed {

namespace {

/// It is in the folder's name, so that releases with other formats leave each other's files alone.
constexpr int kDiskCacheFormat = 1;
constexpr std::string_view kObjectSuffix = ".ranges";
constexpr uint64_t kFileBlock = 4 * kKiB;
/// The folders and the ledger.
constexpr uint64_t kFixedBytes = 4 * kFileBlock;
constexpr uint64_t kLockPatienceNs = 3'000'000'000;
constexpr uint64_t kPauseNs = 10'000'000'000;

/// The sum of the files' sizes, and its complement.
using Ledger = std::array<uint64_t, 2>;

bool WriteLedger(int fd, uint64_t total) {
  const Ledger ledger{total, ~total};
  return WriteWhole(fd, 0, std::as_bytes(std::span(ledger)));
}

}  // namespace

CacheFolder::CacheFolder(const std::string& parent, uint64_t max_bytes)
    : folder_(JoinPath(parent, Cat("pqfeed-v", kDiskCacheFormat, "-", geteuid()))),
      ledger_(JoinPath(folder_, "size")),
      max_bytes_(RoundDown(max_bytes - std::min(max_bytes, kFixedBytes), kFileBlock)),
      opened_ns_(WallNanoseconds()) {
  const int code = MakePrivateFolder(folder_);
  if (code == ENOSPC || code == EDQUOT) {
    paused_until_ns_ = UINT64_MAX;
  } else if (code != 0) {
    FailSystem(code, folder_, "use it for the disk cache");
  } else if (const LockedFile ledger = Lock(ledger_)) {
    // It may have been filled with a larger size.
    WriteLedger(ledger.fd(), Evict(max_bytes_, /*even_in_use=*/true));
  }
}

std::string CacheFolder::Use(const std::string& name) {
  std::string path = JoinPath(folder_, Cat(name, kObjectSuffix));
  utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  const std::lock_guard lock(mutex_);
  in_use_.insert(path);
  return path;
}

bool CacheFolder::CouldHold(uint64_t bytes) const {
  struct statvfs disk{};
  if (bytes > max_bytes_ || statvfs(folder_.c_str(), &disk) != 0) {
    return false;
  }
  uint64_t room = uint64_t{disk.f_bavail} * disk.f_frsize;
  for (const PrivateFile& file :
       bytes <= room ? std::vector<PrivateFile>() : ListPrivateFiles(folder_, kObjectSuffix)) {
    room += file.size;
  }
  return bytes <= room;
}

bool CacheFolder::TakesMore() const { return NowNanoseconds() >= paused_until_ns_; }

void CacheFolder::Pause() { paused_until_ns_ = NowNanoseconds() + kPauseNs; }

LockedFile CacheFolder::Lock(const std::string& path) {
  if (access(folder_.c_str(), F_OK) != 0) {
    MakePrivateFolder(folder_);
  }
  const uint64_t deadline = NowNanoseconds() + kLockPatienceNs;
  return {path, [=] { return NowNanoseconds() < deadline; }};
}

uint64_t CacheFolder::Evict(uint64_t target, bool even_in_use) {
  const std::vector<PrivateFile> files = ListPrivateFiles(folder_, kObjectSuffix);
  uint64_t total = 0;
  for (const PrivateFile& file : files) {
    total += RoundUp(file.size, kFileBlock);
  }
  for (const PrivateFile& file : files) {
    if (total > target &&
        (even_in_use || (file.mtime_ns < opened_ns_ && !in_use_.contains(file.path))) &&
        unlink(file.path.c_str()) == 0) {
      total -= RoundUp(file.size, kFileBlock);
    }
  }
  return total;
}

uint64_t CacheFolder::Grow(int fd, uint64_t size, uint64_t wanted) {
  const std::lock_guard lock(mutex_);
  if (!TakesMore()) {
    return size;
  }
  const LockedFile ledger = Lock(ledger_);
  if (!ledger) {
    return size;
  }
  const uint64_t counted = RoundUp(size, kFileBlock);
  const uint64_t more = RoundUp(wanted, kFileBlock) - counted;
  Ledger stored{};
  const bool is_whole = ReadWhole(ledger.fd(), 0, std::as_writable_bytes(std::span(stored))) &&
                        stored[0] == ~stored[1];
  uint64_t total = stored[0];
  if (!is_whole || total + more > max_bytes_) {
    // Some more than is needed, so that the folder is not listed for every read.
    const uint64_t room = more + (is_whole ? max_bytes_ / 64 : 0);
    total = Evict(max_bytes_ - std::min(max_bytes_, room), /*even_in_use=*/false);
  }
  const uint64_t granted = std::min(more, max_bytes_ - std::min(max_bytes_, total));
  const uint64_t grown = std::min(wanted, counted + granted);
  // Under the lock, so that a count of the files' sizes misses no write that is under way.
  const bool done =
      WriteLedger(ledger.fd(), total + granted) && ftruncate(fd, static_cast<off_t>(grown)) == 0;
  return done ? grown : size;
}

}  // namespace pqfeed
