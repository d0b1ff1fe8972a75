#include "scan/byte_source.h"

#include <algorithm>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "base/units.h"
#include "scan/plan.h"

namespace pqfeed {
namespace {

/// A page header's range, aligned.
constexpr uint64_t kLargestEarlyRead = 8 * kKiB;

}  // namespace

void ByteSource::Use(size_t file) {
  if (file != index_) {
    index_ = file;
    file_.reset();
    may_map_.reset();
    Forget();
  }
}

File& ByteSource::file() {
  if (!file_) {
    file_ = scan_.catalog.handles().Get(index_);
  }
  return *file_;
}

SharedBytes ByteSource::AtHand(uint64_t offset) const {
  const Viewed* best = nullptr;
  const auto end = [](const Viewed& view) { return view.offset + view.bytes.bytes.size(); };
  for (const Viewed& view : at_hand_) {
    if (view.offset <= offset && offset < end(view) && (!best || end(view) > end(*best))) {
      best = &view;
    }
  }
  return best ? best->bytes.Part(offset - best->offset, end(*best) - offset) : SharedBytes{};
}

ByteCache::Blocks ByteSource::Holding(ByteCache& cache, ByteRange range) const {
  ByteCache::Blocks blocks;
  cache.Find(index_, range, blocks);
  for (const auto& block : blocks) {
    range.begin = block->range().begin <= range.begin ? block->range().end : range.begin;
  }
  return range.begin >= range.end ? blocks : ByteCache::Blocks{};
}

bool ByteSource::Has(ByteRange range) {
  return costs_.cached || AtHand(range.begin).bytes.size() >= range.size() ||
         !Holding(scan_.bytes, range).empty();
}

bool ByteSource::IsOnlyPlanned(ByteRange range) const {
  return !costs_.cached &&
         !std::ranges::all_of(Holding(scan_.bytes, range), &ByteCache::Block::has_started);
}

bool ByteSource::IsUnderWay(ByteRange range) {
  return (Has(range) && !IsOnlyPlanned(range)) || !Holding(scan_.early_headers, range).empty();
}

ByteCache::Blocks ByteSource::Fetch(ByteRange range) {
  ByteCache::Blocks blocks = Holding(scan_.early_headers, range);
  if (!blocks.empty()) {
    return blocks;
  }
  for (const ByteRange& request : PlanRequests({range}, costs_, scan_.FileBytes(index_))) {
    scan_.bytes.Cover(index_, request, blocks);
  }
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  std::erase_if(blocks, [&](const auto& block) {
    return block->range().end <= range.begin || block->range().begin >= range.end;
  });
  for (const auto& block : blocks) {
    block->Start();
  }
  return blocks;
}

void ByteSource::AwaitPrefetch(ByteRange range) {
  ByteCache::Blocks blocks;
  scan_.bytes.Find(index_, range, blocks);
  for (const auto& block : blocks) {
    block->Wait();
  }
}

std::optional<SharedBytes> ByteSource::Map(ByteRange range) {
  if (!may_map_) {
    may_map_ = file().MayMap();
  }
  return *may_map_ ? file().Map(range.begin, range.size()) : std::nullopt;
}

SharedBytes ByteSource::Load(ByteRange range) {
  if (costs_.cached) {
    AwaitPrefetch(range);
    if (std::optional<SharedBytes> view = Map(range)) {
      if (range.size() >= kSmallestChargedView) {
        view->owner = std::make_shared<std::pair<Reservation, SharedBytes>>(
            Reservation(scan_.budget, range.size()), *view);
      }
      return *view;
    }
    const auto lease = std::make_shared<BufferPool::Lease>(scan_.pool.Take(range.size()));
    file().ReadAt(range.begin, lease->span());
    return {lease->span(), lease};
  }
  ByteCache::Blocks blocks;
  if (range.size() <= costs_.request_bytes) {
    blocks = Fetch(range);
  }
  if (blocks.size() == 1) {
    return blocks[0]->Wait().Part(range.begin - blocks[0]->range().begin, range.size());
  }
  const auto lease = std::make_shared<BufferPool::Lease>(scan_.pool.Take(range.size()));
  Copy(range.begin, lease->span());
  return {lease->span(), lease};
}

SharedBytes ByteSource::View(ByteRange range) {
  constexpr size_t kMostAtHand = 3;
  if (const SharedBytes known = AtHand(range.begin); known.bytes.size() >= range.size()) {
    return known.Part(0, range.size());
  }
  if (at_hand_.size() == kMostAtHand) {
    at_hand_.erase(at_hand_.begin());
  }
  return at_hand_.emplace_back(range.begin, Load(range)).bytes;
}

SharedBytes ByteSource::ViewOnce(ByteRange range) {
  const SharedBytes known = AtHand(range.begin);
  return known.bytes.size() >= range.size() ? known.Part(0, range.size()) : Load(range);
}

SharedBytes ByteSource::ViewToKeep(ByteRange range) {
  const auto lease = std::make_shared<BufferPool::Lease>(scan_.pool.Take(range.size()));
  Copy(range.begin, lease->span());
  return {lease->span(), lease};
}

void ByteSource::Copy(uint64_t offset, std::span<std::byte> out) {
  const auto take = [&](Bytes bytes) {
    bytes = bytes.first(std::min(bytes.size(), out.size()));
    CopyToBatch(bytes, out.data());
    offset += bytes.size();
    out = out.subspan(bytes.size());
  };
  take(AtHand(offset).bytes);
  while (!out.empty()) {
    if (costs_.cached) {
      const ByteRange piece{offset, offset + PieceToCopy(offset, out.size())};
      AwaitPrefetch(piece);
      const std::optional<SharedBytes> view = Map(piece);
      if (!view) {
        AwaitPrefetch({offset, offset + out.size()});
        return file().ReadAt(offset, out);
      }
      take(view->bytes);
      continue;
    }
    const uint64_t end = RoundDown(offset, costs_.request_bytes) + 2 * costs_.request_bytes;
    for (const auto& block : Fetch({offset, std::min(end, offset + out.size())})) {
      take(block->Wait().bytes.subspan(offset - block->range().begin));
    }
  }
}

void ByteSource::Start(std::vector<ByteRange> ranges, uint64_t most_bytes, ByteCache::Blocks& held,
                       uint64_t& held_bytes) {
  for (const ByteRange& request :
       PlanRequests(std::move(ranges), costs_, scan_.FileBytes(index_))) {
    if (held_bytes + request.size() > most_bytes) {
      return;
    }
    const size_t first = held.size();
    const bool early = request.size() <= kLargestEarlyRead && IsOnlyPlanned(request);
    (early ? scan_.early_headers : scan_.bytes).Cover(index_, request, held);
    for (const auto& block : std::span(held).subspan(first)) {
      block->Start();
    }
    held_bytes += request.size();
  }
}

}  // namespace pqfeed
