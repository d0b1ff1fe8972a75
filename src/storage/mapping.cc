#include "storage/mapping.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/buffer.h"
#include "base/cancel.h"
#include "base/checked.h"
#include "base/streaming_copy.h"
#include "base/units.h"
#include "storage/bus_guard.h"

namespace pqfeed {

Mapping::Mapping(int fd, uint64_t offset, size_t size)
    : base_(RoundDown(offset, kHugePage)), lead_(offset - base_), size_(size) {
  const size_t length = RoundUp(lead_ + size, kHugePage);
  void* start = mmap(nullptr, length, PROT_READ, MAP_SHARED, fd, static_cast<off_t>(base_));
  if (start != MAP_FAILED) {
    pages_ = {static_cast<std::byte*>(start), length};
    madvise(start, length, MADV_DONTFORK);  // a child would never unmap it
  }
}

Mapping::~Mapping() {
  if (!pages_.empty()) {
    munmap(pages_.data(), pages_.size());
  }
}

std::optional<uint64_t> Mapping::ResidentBytes() const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t first = RoundDown(lead_, page);
  const size_t end = lead_ + size_;
  std::vector<unsigned char> flags(CeilDiv(end - first, page));
  if (pages_.empty() || mincore(&pages_[first], end - first, flags.data()) != 0) {
    return std::nullopt;
  }
  const size_t present = std::ranges::count_if(flags, [](auto flag) { return (flag & 1) != 0; });
  return present == flags.size() ? size_ : std::min(size_ - 1, present * page);
}

bool Mapping::CopyOut(uint64_t offset, std::span<std::byte> out) {
  for (size_t at = offset - base_; !out.empty();) {
    // Mapped pages count as the process's memory, so let go of those that are done.
    if (const size_t done = RoundDown(at, kHugePage); done >= released_ + 2 * kHugePage) {
      madvise(&pages_[released_], done - released_, MADV_DONTNEED);
      released_ = done;
      ThrowIfCancelled();
    }
    const auto source = pages_.subspan(at, std::min(out.size(), released_ + 2 * kHugePage - at));
    if (!RunGuarded(source, [&] { CopyToBatch(source, out.data()); })) {
      return false;
    }
    at += source.size();
    out = out.subspan(source.size());
  }
  return true;
}

bool Mapping::Use(const std::function<void(std::span<const std::byte>)>& use) const {
  return RunGuarded(pages_, [&] { use(pages_.subspan(lead_, size_)); });
}

bool ShowsResidence(int fd, uint64_t file_bytes) {
  // A page far past the end cannot be resident.
  return Mapping(fd, RoundUp(file_bytes, kGiB) + kGiB, 1).ResidentBytes() == 0;
}

bool MapsCheaply(int fd) {
  constexpr uint32_t kXfsMagic = 0x58465342;  // missing from older kernel headers
  constexpr std::array<uint32_t, 6> kLocal = {EXT4_SUPER_MAGIC, kXfsMagic,   BTRFS_SUPER_MAGIC,
                                              F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};
  struct statfs status{};
  return fstatfs(fd, &status) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(status.f_type)) > 0;
}

}  // namespace pqfeed
