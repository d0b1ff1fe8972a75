#include "reader/paged/extent_cache.h"

#include <algorithm>

#include "base/checked.h"
#include "base/units.h"
#include "pages/streaming_copy.h"

namespace pqfeed {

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
    return std::make_shared<FilePlan>(
        FilePlan{PlanExtents(chunks, request_bytes_ - 2 * alignment_)});
  });
}

std::shared_ptr<ExtentCache::Extent> ExtentCache::Hold(size_t file_index, const FilePlan& plan,
                                                       size_t index) {
  const ByteRange range = plan.ranges.at(index);
  return extents_.Get(uint64_t{file_index} << 32 | index, [&] {
    auto extent = std::make_shared<Extent>();
    extent->range = range;
    return extent;
  });
}

void ExtentCache::Fetch(File& file, Extent& extent) {
  if (extent.fetched) {
    return;
  }
  extents_.EvictWhere([](const Extent& idle) { return !idle.fetched || idle.Spent(); });
  extents_.Trim(capacity_);
  const uint64_t begin = RoundDown(extent.range.begin, alignment_);
  const uint64_t end = std::min(RoundUp(extent.range.end, alignment_), file.info().size);
  // Buffers of one size are always found again in the pool, and are whole huge pages.
  BufferPool::Lease memory =
      pool_.Take(end - begin > request_bytes_ / 2 ? request_bytes_ : end - begin);
  file.ReadAt(begin, memory.span().first(end - begin));
  extent.memory = std::move(memory);
  extent.fetched = true;
}

void ExtentCache::Read(File& file, size_t file_index, uint64_t offset, std::span<std::byte> out,
                       Target target) {
  const auto copy = target == Target::kBatch ? CopyToBatch : CopyBytes;
  const auto plan = PlanOf(file_index);
  for (size_t index = plan->At(offset); !out.empty(); ++index) {
    const auto extent = Hold(file_index, *plan, index);
    if (!extent->fetched) {
      const std::lock_guard lock(extent->fetch_mutex);
      Fetch(file, *extent);
    }
    const size_t size = std::min<uint64_t>(out.size(), extent->range.end - offset);
    const uint64_t start = offset - RoundDown(extent->range.begin, alignment_);
    copy(extent->memory.span().subspan(start, size), out.data());
    out = out.subspan(size);
    offset += size;
    extent->bytes_served += size;
    if (offset == extent->range.end) {
      extent->end_served = true;
    }
  }
}

ExtentCache::Pins ExtentCache::Prefetch(File& file, size_t file_index,
                                        std::span<const ByteRange> ranges) {
  const auto plan = PlanOf(file_index);
  const uint64_t margin = request_bytes_ / 4;  // the ranges are estimates
  Pins pins;
  std::vector<Extent*> ours;
  for (const ByteRange& range : ranges) {
    for (size_t index = plan->At(range.begin - std::min(range.begin, margin));
         index < plan->ranges.size() && plan->ranges[index].begin < range.end + margin; ++index) {
      // Rows far larger than the average are streamed instead.
      if (plan->ranges[index].begin > range.begin + 2 * request_bytes_) {
        break;
      }
      Extent* extent = pins.emplace_back(Hold(file_index, *plan, index)).get();
      if (extent->range.begin >= range.begin && extent->range.begin < range.end) {
        ours.push_back(extent);
      }
    }
  }
  for (Extent* extent : ours) {
    if (const std::unique_lock lock(extent->fetch_mutex, std::try_to_lock); lock) {
      Fetch(file, *extent);
    }
  }
  return pins;
}

}  // namespace pqfeed
