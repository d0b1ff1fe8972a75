#include "storage/page_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/units.h"
#include "storage/local_store.h"

namespace pqfeed {
namespace {

constexpr uint64_t kWindow = 256 * kMiB;

/// What mincore says of a range, which need not be inside the file.
std::optional<uint64_t> ReportedResident(int fd, uint64_t offset, uint64_t size) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  std::vector<unsigned char> pages(CeilDiv(size, page));
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (mapping == MAP_FAILED) {
    return std::nullopt;
  }
  const bool answered = mincore(mapping, size, pages.data()) == 0;
  munmap(mapping, size);
  if (!answered) {
    return std::nullopt;
  }
  const uint64_t count = std::ranges::count_if(pages, [](auto flags) { return (flags & 1) != 0; });
  return std::min(size, count * page);
}

std::optional<uint64_t> ResidentBytes(int fd, uint64_t size) {
  // To hide what others read, Linux calls every page resident unless the caller could write to the
  // file. A page far past the end, which cannot be, gives that away.
  if (ReportedResident(fd, RoundUp(size, kGiB) + kGiB, 1) != 0) {
    return std::nullopt;
  }
  uint64_t total = 0;
  for (uint64_t offset = 0; offset < size; offset += kWindow) {
    const auto resident = ReportedResident(fd, offset, std::min(kWindow, size - offset));
    if (!resident) {
      return std::nullopt;
    }
    total += *resident;
  }
  return total;
}

/// Returns the bytes left in the cache.
std::optional<uint64_t> Evict(const FileInfo& file) {
  const Descriptor fd(open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd) {
    if (errno == ENOENT) {
      return 0;
    }
    FailSystem(errno, file.path, "open it to evict it from the page cache");
  }
  if (LivesInMemory(fd.get())) {
    return file.size;
  }
  // Dirty pages, and those that read-ahead is still filling, outlast an attempt.
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    posix_fadvise(fd.get(), 0, 0, POSIX_FADV_DONTNEED);
    const std::optional<uint64_t> resident = ResidentBytes(fd.get(), file.size);
    if (resident == 0 || attempt == (resident ? kAttempts : 2)) {
      return resident;
    }
    fdatasync(fd.get());
    if (attempt > 1) {
      SleepOrCancel(std::chrono::milliseconds(5));
    }
  }
}

std::vector<FileInfo> FilesAt(Store& store, const std::string& path) {
  const std::optional<FileInfo> info = IsS3Address(path) ? std::nullopt : store.Stat(path);
  if (!info) {
    return {};
  }
  if (!info->is_folder) {
    return {*info};
  }
  return store.List(path, [](std::string_view) { return false; });
}

}  // namespace

Eviction EvictFromPageCache(const std::vector<std::string>& paths) {
  const std::shared_ptr<Store> store = OpenLocalStore({});
  std::set<std::pair<uint64_t, uint64_t>> seen;
  Eviction total{.resident_bytes = 0};
  for (const std::string& path : paths) {
    for (const FileInfo& file : FilesAt(*store, path)) {
      ThrowIfCancelled();
      if (file.size == 0 || !seen.emplace(file.device, file.inode).second) {
        continue;
      }
      total.bytes += file.size;
      const std::optional<uint64_t> resident = Evict(file);
      if (resident && total.resident_bytes) {
        *total.resident_bytes += *resident;
      } else {
        total.resident_bytes.reset();
      }
    }
  }
  return total;
}

}  // namespace pqfeed
