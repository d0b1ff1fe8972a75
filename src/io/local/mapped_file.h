#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "base/shared_bytes.h"
#include "io/local/bus_guard.h"
#include "io/local/mapping.h"
#include "io/store.h"

namespace pqfeed {

/// A whole file, mapped. It needs no descriptor, and so outlives the file's handle.
class MappedFile {
 public:
  MappedFile(int fd, uint64_t file_bytes);

  bool usable() const { return guard_.active() && !guard_.tripped(); }
  bool IsCached(uint64_t offset, uint64_t size) const {
    return mapping_.ResidentBytes(offset, size) == size;
  }

 private:
  friend class MappedFiles;

  /// A huge page's worth of the file.
  struct Region {
    uint32_t holders = 0;
    /// Since it was first held, a page of it has been seen in the page cache.
    std::atomic<bool> cached = false;
  };

  const Mapping mapping_;
  const BusGuard guard_;
  /// These two belong to MappedFiles::mutex_.
  std::vector<Region> regions_;
  bool kept_ = false;
};

/// Hands out views of a store's cached files. Pages that are mapped count as the process's memory,
/// so it unmaps those that no view holds, and bounds what small views may hold. Thread-safe.
class MappedFiles : public std::enable_shared_from_this<MappedFiles> {
 public:
  /// Files of up to `keep_bytes` in all stay mapped.
  explicit MappedFiles(uint64_t keep_bytes) : keep_bytes_left_(keep_bytes) {}

  /// Null where a file cannot be mapped safely and cheaply.
  std::shared_ptr<MappedFile> Map(int fd, const FileInfo& info);
  /// Empty unless the range seems to be in the page cache, and is better mapped than read.
  std::optional<SharedBytes> View(const std::shared_ptr<MappedFile>& file, uint64_t offset,
                                  uint64_t size);
  /// Whether a view of the file has shown zeros in place of its bytes.
  bool Failed(const FileInfo& info);
  /// Unmaps what is kept only in case that it is wanted again soon.
  void ReleaseRecent();

 private:
  struct Hold;
  struct Recent {
    std::shared_ptr<MappedFile> file;
    size_t region = 0;
  };

  bool IsWorthNewRegion(uint64_t view_bytes);
  void Release(MappedFile& file, size_t first_region, size_t end_region);

  std::mutex mutex_;
  /// So that a file which is closed and opened again still learns of a failure.
  std::map<std::tuple<uint64_t, uint64_t, uint64_t>, std::weak_ptr<MappedFile>> known_;
  std::vector<std::shared_ptr<MappedFile>> kept_;
  uint64_t keep_bytes_left_;
  size_t held_regions_ = 0;
  /// How many of the latest regions, one after another, were found in small pages.
  std::atomic<size_t> small_regions_ = 0;
  size_t views_of_new_regions_ = 0;
  std::atomic<uint64_t> refused_bytes_ = 0;
  /// Each holds its region, since neighbouring reads follow one another.
  std::deque<Recent> recent_;
};

}  // namespace pqfeed
