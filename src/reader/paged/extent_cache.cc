#include "reader/paged/extent_cache.h"

#include <algorithm>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

constexpr size_t kMostPins = 4;

uint64_t KeyOf(size_t file, size_t extent) { return uint64_t{file} << 32 | extent; }

}  // namespace

ExtentCache::ExtentCache(const Dataset& dataset, BufferPool& pool)
    : dataset_(dataset),
      pool_(pool),
      request_bytes_(RequestBytes(dataset.store().traits())),
      alignment_(dataset.store().traits().alignment) {}

size_t ExtentCache::FilePlan::At(uint64_t offset) const {
  return std::ranges::upper_bound(ranges, offset, {}, &ByteRange::end) - ranges.begin();
}

std::shared_ptr<ExtentCache::FilePlan> ExtentCache::PlanOf(size_t file_index) {
  return plans_.Get(file_index, [&] {
    plans_.Trim(kMiB);
    const auto chunks = ChunkRanges(dataset_, dataset_.GroupsOfFile(file_index));
    return std::make_shared<FilePlan>(FilePlan{PlanExtents(chunks, request_bytes_)});
  });
}

std::shared_ptr<ExtentCache::Extent> ExtentCache::Load(File& file, ByteRange range) {
  const uint64_t begin = RoundDown(range.begin, alignment_);
  const uint64_t size = std::min(RoundUp(range.end, alignment_), file.info().size) - begin;
  const auto done = [size](std::atomic<uint64_t>* loading) { *loading -= size; };
  const uint64_t loading = loading_bytes_ += size;
  const std::unique_ptr<std::atomic<uint64_t>, decltype(done)> in_flight(&loading_bytes_, done);

  const uint64_t capacity = capacity_;
  extents_.Trim(capacity - std::min(capacity, loading));
  auto extent = std::make_shared<Extent>(Extent{pool_.Take(size), begin});
  file.ReadAt(begin, extent->memory.span());
  return extent;
}

void ExtentCache::Read(File& file, size_t file_index, uint64_t offset, std::span<std::byte> out) {
  const auto plan = PlanOf(file_index);
  for (size_t index = plan->At(offset); !out.empty(); ++index) {
    const ByteRange range = plan->ranges.at(index);
    const auto extent = extents_.Get(KeyOf(file_index, index), [&] { return Load(file, range); });
    const size_t size = std::min<uint64_t>(out.size(), range.end - offset);
    CopyBytes(extent->memory.span().subspan(offset - extent->offset, size), out.data());
    out = out.subspan(size);
    offset += size;
  }
}

void ExtentCache::Prefetch(File& file, size_t file_index, ByteRange range, Pins& pins) {
  const auto plan = PlanOf(file_index);
  for (size_t index = plan->At(range.begin);
       index < plan->ranges.size() && plan->ranges[index].begin < range.end; ++index) {
    const ByteRange extent = plan->ranges[index];
    const uint64_t key = KeyOf(file_index, index);
    if (extent.begin < range.begin || pins.size() == kMostPins) {
      extents_.Touch(key);
    } else if (auto loaded = extents_.GetUnlessLoading(key, [&] { return Load(file, extent); })) {
      pins.push_back(std::move(loaded));
    }
  }
}

}  // namespace pqfeed
