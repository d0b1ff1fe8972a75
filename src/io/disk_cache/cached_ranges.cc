#include "io/disk_cache/cached_ranges.h"

#include <sys/resource.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/buffer.h"
#include "base/checked.h"
#include "base/fail.h"
#include "base/hash.h"
#include "io/local/mapping.h"

namespace pqfeed {

namespace {

/// So many are still in the processor's cache when they are checked.
constexpr uint64_t kBlocksAtOnce = 64;
/// Each costs a round trip, so beyond these the object is quicker to fetch afresh.
constexpr uint32_t kMostMended = 32;
constexpr uint64_t kMendedBytes = 1 << 20;

template <typename Item>
std::span<std::byte> MemoryOf(Item& item) {
  return std::as_writable_bytes(std::span(&item, 1));
}

/// Null if cached files hold their share of the process's descriptors already.
std::shared_ptr<const Descriptor> KeepOpen(Descriptor fd) {
  static std::atomic<uint64_t> kept = 0;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || kept >= limit.rlim_cur / 8) {
    return nullptr;
  }
  ++kept;
  return {new Descriptor(std::move(fd)), [](const Descriptor* held) {
            delete held;
            --kept;
          }};
}

}  // namespace

CachedRanges::CachedRanges(CacheFolder& folder, const std::string& key, uint64_t object_bytes)
    : folder_(folder),
      name_(HashedName(key)),
      path_(folder.Use(name_)),
      object_bytes_(object_bytes),
      seed_(static_cast<uint32_t>(Hash64(key))) {}

CachedRanges::Header CachedRanges::HeaderOf(uint64_t first_block, uint64_t blocks,
                                            uint64_t position) const {
  return {first_block, blocks, Hash64(Cat(name_, first_block, " ", blocks, " ", position))};
}

CachedRanges::Record CachedRanges::RecordOf(const Header& header, uint64_t position) const {
  const uint64_t end = std::min((header.first_block + header.blocks) * kCacheBlock, object_bytes_);
  return {{header.first_block * kCacheBlock, end},
          position + sizeof header,
          position + sizeof header + header.blocks * sizeof(uint32_t)};
}

void CachedRanges::Forget() {
  records_.clear();
  file_.reset();
  ++generation_;
}

uint64_t CachedRanges::Scan(int fd) {
  Header header;
  struct stat status{};
  if (!records_.empty() && !(ReadWhole(fd, last_at_, MemoryOf(header)) && header == last_)) {
    Forget();
  }
  uint64_t position = records_.empty() ? 0 : RecordOf(last_, last_at_).end();
  while (ReadWhole(fd, position, MemoryOf(header)) &&
         header == HeaderOf(header.first_block, header.blocks, position)) {
    const Record record = RecordOf(header, position);
    if (std::cmp_greater(record.end(), status.st_size) &&
        (fstat(fd, &status) != 0 || std::cmp_greater(record.end(), status.st_size))) {
      break;
    }
    records_[record.bytes.end] = record;
    last_ = header;
    last_at_ = std::exchange(position, record.end());
    ++generation_;
  }
  return position;
}

void CachedRanges::Refresh() {
  Descriptor fd = OpenPrivateFile(path_, O_RDONLY);
  const std::lock_guard lock(mutex_);
  if (fd) {
    Scan(fd.get());
    file_.reset();
    file_ = KeepOpen(std::move(fd));
  } else if (!records_.empty()) {
    Forget();
  }
}

void CachedRanges::FindMissing(Range range, uint64_t gap, std::vector<Range>& missing) const {
  const uint64_t end = std::min(RoundUp(range.end, kCacheBlock), object_bytes_);
  const std::shared_lock lock(mutex_);
  uint64_t covered = RoundDown(range.begin, kCacheBlock);
  for (auto next = records_.upper_bound(covered); covered < end; ++next) {
    const Range there = next == records_.end() ? Range{end, end} : next->second.bytes;
    if (covered < there.begin) {
      if (missing.empty() || missing.back().end + gap < covered) {
        missing.push_back({covered, covered});
      }
      missing.back().end = std::min(there.begin, end);
    }
    if (covered = there.end; next == records_.end()) {
      break;
    }
  }
}

CachedRanges::Found CachedRanges::Find(uint64_t offset) const {
  std::shared_lock lock(mutex_);
  const auto next = records_.upper_bound(offset);
  if (next == records_.end() || next->second.bytes.begin > offset) {
    return {};
  }
  Found found{next->second, file_};
  lock.unlock();
  if (Descriptor fd = found.file ? Descriptor() : OpenPrivateFile(path_, O_RDONLY)) {
    found.file = std::make_shared<Descriptor>(std::move(fd));
  }
  return found;
}

bool CachedRanges::ReadChecked(const Found& found, uint64_t offset,
                               std::span<std::byte> out) const {
  const Record& record = found.record;
  const uint64_t begin = RoundDown(offset, kCacheBlock);
  const uint64_t end = std::min(RoundUp(offset + out.size(), kCacheBlock), object_bytes_);
  std::array<uint32_t, kBlocksAtOnce> room;
  const std::span checksums(room.data(), CeilDiv(end - begin, kCacheBlock));
  // The rest of the first and last blocks is read only to check them.
  std::array<std::byte, 2 * kCacheBlock> edges;
  std::array parts{std::span(edges.data(), offset - begin), out,
                   std::span(&edges[kCacheBlock], end - offset - out.size())};
  std::array<iovec, 3> vectors;
  std::ranges::transform(parts, vectors.begin(),
                         [](auto part) { return iovec{part.data(), part.size()}; });
  ssize_t count = 0;
  do {
    count = preadv(found.file->get(), vectors.data(), vectors.size(),
                   static_cast<off_t>(record.PlaceOf(begin)));
  } while (count < 0 && errno == EINTR);
  if (std::cmp_not_equal(count, end - begin) ||
      !ReadWhole(found.file->get(), record.ChecksumOf(begin), std::as_writable_bytes(checksums))) {
    return false;
  }
  auto part = parts.begin();
  for (uint64_t at = begin; at < end; at += kCacheBlock) {
    uint32_t crc = SeedOf(at);
    for (uint64_t left = std::min(kCacheBlock, end - at); left > 0; part += part->empty() ? 1 : 0) {
      const size_t size = std::min(left, part->size());
      crc = ExtendCrc32(crc, part->first(size));
      *part = part->subspan(size);
      left -= size;
    }
    if (crc != checksums[(at - begin) / kCacheBlock]) {
      return false;
    }
  }
  return true;
}

size_t CachedRanges::ReadFront(uint64_t offset, std::span<std::byte> out, File& source) {
  const Found found = Find(offset);
  if (!found.file) {
    return 0;
  }
  const uint64_t end = std::min(found.record.bytes.end,
                                RoundDown(offset, kCacheBlock) + kBlocksAtOnce * kCacheBlock);
  out = out.first(std::min(out.size(), end - offset));
  if (ReadChecked(found, offset, out)) {
    return out.size();
  }
  Refresh();
  if (const Found now = Find(offset); !now.file || now.record.bytes_at != found.record.bytes_at) {
    return 0;  // the file was cut short, or replaced
  }
  if (++mended_ <= kMostMended && Mend(found.record, {offset, offset + out.size()}, source) &&
      ReadChecked(found, offset, out)) {
    return out.size();
  }
  const std::lock_guard lock(mutex_);
  if (IsAt(found.file->get(), path_)) {
    unlink(path_.c_str());
  }
  mended_ = 0;
  Forget();
  return 0;
}

bool CachedRanges::Mend(const Record& record, Range range, File& source) {
  // Damage seldom stops at the blocks that were read.
  range = {std::max(RoundDown(range.begin, kMendedBytes), record.bytes.begin),
           std::min(RoundUp(range.end, kMendedBytes), record.bytes.end)};
  std::vector<std::byte> bytes(range.size());
  source.ReadAt(range.begin, bytes);
  const LockedFile file = folder_.Lock(path_);
  const std::lock_guard lock(mutex_);
  struct stat status{};
  if (!file || Scan(file.fd()) < record.end() || !records_.contains(record.bytes.end) ||
      records_[record.bytes.end].checksums_at != record.checksums_at ||
      fstat(file.fd(), &status) != 0) {
    return false;
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  return (size >= record.end() || folder_.Grow(file.fd(), size, record.end()) == record.end()) &&
         WriteBlocks(file.fd(), record, range.begin, bytes);
}

bool CachedRanges::WriteBlocks(int fd, const Record& record, uint64_t offset,
                               std::span<const std::byte> bytes) const {
  std::vector<uint32_t> checksums;
  for (uint64_t at = 0; at < bytes.size(); at += kCacheBlock) {
    checksums.push_back(ExtendCrc32(SeedOf(offset + at),
                                    bytes.subspan(at, std::min(kCacheBlock, bytes.size() - at))));
  }
  return WriteWhole(fd, record.PlaceOf(offset), bytes) &&
         WriteWhole(fd, record.ChecksumOf(offset), std::as_bytes(std::span(checksums)));
}

bool CachedRanges::Append(int fd, uint64_t position, uint64_t offset,
                          std::span<const std::byte> bytes) {
  const auto end_with = [&](uint64_t blocks) {
    return RecordOf({offset / kCacheBlock, blocks}, position).end();
  };
  const uint64_t all = CeilDiv(bytes.size(), kCacheBlock);
  if (ftruncate(fd, static_cast<off_t>(position)) != 0) {
    return false;
  }
  const uint64_t size = folder_.Grow(fd, position, end_with(all));
  const uint64_t blocks = size == end_with(all) ? all
                                                : (std::max(size, end_with(0)) - end_with(0)) /
                                                      (kCacheBlock + sizeof(uint32_t));
  const Header header = HeaderOf(offset / kCacheBlock, blocks, position);
  const Record record = RecordOf(header, position);
  const bool written = blocks > 0 &&
                       WriteBlocks(fd, record, offset, bytes.first(record.bytes.size())) &&
                       WriteWhole(fd, position, std::as_bytes(std::span(&header, 1)));
  if (!written && (position == 0 || ftruncate(fd, static_cast<off_t>(position)) != 0)) {
    unlink(path_.c_str());
  }
  return written && blocks == all;
}

bool CachedRanges::Store(uint64_t offset, std::span<const std::byte> bytes) {
  const std::lock_guard alone(store_mutex_);
  if (!folder_.TakesMore()) {
    return false;
  }
  bool stored = false;
  if (const LockedFile file = folder_.Lock(path_)) {
    const auto scan = [&] {
      const std::lock_guard lock(mutex_);
      return Scan(file.fd());
    };
    scan();
    std::vector<Range> missing;
    FindMissing({offset, offset + bytes.size()}, 0, missing);
    stored = std::ranges::all_of(missing, [&](Range part) {
      return Append(file.fd(), scan(), part.begin, bytes.subspan(part.begin - offset, part.size()));
    });
  }
  if (!stored && folder_.TakesMore()) {
    folder_.Pause();
  }
  Refresh();
  return stored;
}

bool CachedRanges::IsInMemory(uint64_t offset) const {
  const Found found = Find(offset);
  if (!found.file) {
    return false;
  }
  // A read that does not wait would begin to load the page, and so keep a huge one from forming.
  const uint64_t place = found.record.PlaceOf(offset);
  return Mapping(found.file->get(), place, 1).ResidentBytes(place, 1).value_or(1) == 1;
}

void CachedRanges::LoadIntoMemory(Range range) const {
  const bool huge = range.size() > kHugePage / 2;
  for (Found found; range.begin < range.end; range.begin = found.record.bytes.end) {
    if (found = Find(range.begin); !found.file) {
      return;
    }
    const Record& record = found.record;
    const uint64_t last = std::min(record.bytes.end, range.end) - 1;
    // Whole huge pages are the quickest to load and to copy from.
    const uint64_t unit = huge ? kHugePage : 1;
    for (const auto& [begin, end] :
         {Range{record.PlaceOf(range.begin), record.PlaceOf(last) + 1},
          Range{record.ChecksumOf(range.begin), record.ChecksumOf(last) + sizeof(uint32_t)}}) {
      LoadIntoPageCache(found.file->get(), RoundDown(begin, unit),
                        RoundUp(end, unit) - RoundDown(begin, unit), huge);
    }
  }
}

}  // namespace pqfeed
