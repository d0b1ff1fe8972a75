#include "io/local/mapped_file.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/buffer.h"
#include "base/checked.h"

namespace pqfeed {
namespace {

constexpr size_t kRecentRegions = 4;
/// Small views may hold far more than their size, which no budget sees.
constexpr size_t kMostRegionsForSmallViews = 16;
/// Below this, mapping a region costs more than reading would.
constexpr uint64_t kSmallestViewOfNewRegion = 16 * kKiB;
/// Shorter views go by what was seen elsewhere in their region.
constexpr uint64_t kSmallestViewToCheck = 256 * kKiB;
/// Mapping small pages costs more than `pread`'s slower copy, so after this many regions of them,
/// one view is mapped for each kBytesPerRetry that are read, to notice a change.
constexpr size_t kMostSmallRegions = 8;
constexpr uint64_t kBytesPerRetry = 64 * kMiB;
/// Among huge pages, looking at every region would cost 2% of the copy.
constexpr size_t kViewsPerLook = 8;

bool AddressSpaceIsLimited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

MappedFile::MappedFile(int fd, uint64_t file_bytes)
    : mapping_(fd, 0, file_bytes),
      guard_(mapping_.pages()),
      regions_(mapping_.pages().size() / kHugePage) {}

struct MappedFiles::Hold {
  std::shared_ptr<MappedFiles> files;
  std::shared_ptr<MappedFile> file;
  size_t first = 0;
  size_t end = 0;

  ~Hold() {
    if (file) {
      files->Release(*file, first, end);
    }
  }
};

std::shared_ptr<MappedFile> MappedFiles::Map(int fd, const FileInfo& info) {
  if (!MapsCheaply(fd) || AddressSpaceIsLimited() || !ShowsResidence(fd, info.size)) {
    return nullptr;
  }
  auto file = std::make_shared<MappedFile>(fd, info.size);
  const std::lock_guard lock(mutex_);
  std::weak_ptr<MappedFile>& known = known_[{info.device, info.inode, info.size}];
  if (auto earlier = known.lock()) {
    return earlier;
  }
  if (!file->usable()) {
    return nullptr;
  }
  if (info.size <= keep_bytes_left_) {
    keep_bytes_left_ -= info.size;
    file->kept_ = true;
    kept_.push_back(file);
  }
  known = file;
  return file;
}

bool MappedFiles::IsWorthNewRegion(uint64_t view_bytes) {
  if (view_bytes < kSmallestViewOfNewRegion ||
      (view_bytes < kSmallestChargedView && held_regions_ >= kMostRegionsForSmallViews)) {
    return false;
  }
  refused_bytes_ = 0;
  ++views_of_new_regions_;
  return true;
}

std::optional<SharedBytes> MappedFiles::View(const std::shared_ptr<MappedFile>& file,
                                             uint64_t offset, uint64_t size) {
  if (!file->kept_ && small_regions_ >= kMostSmallRegions &&
      refused_bytes_.fetch_add(size) + size < kBytesPerRetry) {
    return std::nullopt;
  }
  const size_t first = offset / kHugePage;
  const size_t end = CeilDiv(offset + size, kHugePage);
  const auto regions = std::span(file->regions_).subspan(first, end - first);
  const auto is_new = [](const MappedFile::Region& region) { return region.holders == 0; };
  const auto hold = std::make_shared<Hold>();
  std::vector<Recent> forgotten;

  std::unique_lock lock(mutex_);
  if (!file->kept_ && std::ranges::any_of(regions, is_new) && !IsWorthNewRegion(size)) {
    return std::nullopt;
  }
  struct Look {
    size_t region = 0;
    bool at_page_size = false;
  };
  std::vector<Look> looks;
  for (size_t index = first; index < end; ++index) {
    MappedFile::Region& region = file->regions_[index];
    if (is_new(region) || !region.cached || size >= kSmallestViewToCheck) {
      looks.push_back(
          {index, is_new(region) && !file->kept_ &&
                      (small_regions_ > 0 || views_of_new_regions_ % kViewsPerLook == 1)});
    }
    if (is_new(region)) {
      ++region.holders;  // in a kept file, for good
      if (!file->kept_) {
        ++held_regions_;
        recent_.push_back({file, index});
      }
    }
    ++region.holders;
  }
  hold->files = shared_from_this();
  hold->file = file;
  hold->first = first;
  hold->end = end;
  for (; recent_.size() > kRecentRegions; recent_.pop_front()) {
    forgotten.push_back(std::move(recent_.front()));
  }
  lock.unlock();

  for (const Recent& old : forgotten) {
    Release(*old.file, old.region, old.region + 1);
  }
  // Asking about every page would cost a fifth of the copy. One that is missing after all is
  // simply read when it is touched.
  for (const auto [index, at_page_size] : looks) {
    const uint64_t begin = std::max(offset, index * kHugePage);
    const uint64_t middle = std::midpoint(begin, std::min(offset + size, (index + 1) * kHugePage));
    const bool cached = file->IsCached(middle, 1);
    file->regions_[index].cached = cached;
    if (!cached) {
      return std::nullopt;
    }
    if (at_page_size) {
      small_regions_ = file->mapping_.IsHugePage(middle) ? 0 : small_regions_ + 1;
    }
  }
  return SharedBytes{file->mapping_.pages().subspan(offset, size), hold};
}

void MappedFiles::Release(MappedFile& file, size_t first_region, size_t end_region) {
  for (size_t index = first_region; index < end_region; ++index) {
    std::unique_lock lock(mutex_);
    if (--file.regions_[index].holders == 0) {
      --held_regions_;
      lock.unlock();
      // Should a new view get in between, its pages are merely mapped again.
      madvise(&file.mapping_.pages()[index * kHugePage], kHugePage, MADV_DONTNEED);
    }
  }
}

bool MappedFiles::Failed(const FileInfo& info) {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find({info.device, info.inode, info.size});
  const auto file = found == known_.end() ? nullptr : found->second.lock();
  return file && file->guard_.tripped();
}

void MappedFiles::ReleaseRecent() {
  std::unique_lock lock(mutex_);
  const std::deque<Recent> forgotten = std::exchange(recent_, {});
  lock.unlock();
  for (const Recent& old : forgotten) {
    Release(*old.file, old.region, old.region + 1);
  }
}

}  // namespace pqfeed
