#include "probe/page_cache.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/cancel.h"
#include "base/units.h"
#include "io/address.h"
#include "io/local/local_store.h"
#include "io/local/mapping.h"

namespace pqfeed {
namespace {

constexpr uint64_t kMappedBytes = 256 * kMiB;

std::optional<uint64_t> ResidentBytes(int fd, uint64_t size) {
  if (!ShowsResidence(fd, size)) {
    return std::nullopt;
  }
  uint64_t total = 0;
  for (uint64_t offset = 0; offset < size; offset += kMappedBytes) {
    const uint64_t part = std::min(kMappedBytes, size - offset);
    const auto resident = Mapping(fd, offset, part).ResidentBytes(offset, part);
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
  const std::optional<FileInfo> info = IsRemoteAddress(path) ? std::nullopt : store.Stat(path);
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
