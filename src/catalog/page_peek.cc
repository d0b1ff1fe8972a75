#include "catalog/page_peek.h"

#include <algorithm>
#include <utility>

#include "base/buffer.h"
#include "base/cancel.h"
#include "base/checked.h"
#include "catalog/tables.h"

namespace pqfeed {

PagePeek::PagePeek(File& file, const Chunk& chunk, uint64_t least_read,
                   std::shared_ptr<MemoryBudget> budget)
    : file_(file),
      chunk_(chunk),
      least_read_(least_read),
      budget_(std::move(budget)),
      page_offset_(chunk.offset),
      callers_(budget_) {}

void PagePeek::Reserve(Reservation& reservation, uint64_t bytes) const {
  try {
    reservation.Resize(bytes);
  } catch (const Error&) {
    throw OpeningNeedsMemory(
        budget_->used() + bytes + header_.stored_bytes + header_.uncompressed_bytes,
        Cat("to find a column's shape in the page at byte ", page_offset_, " of ",
            file_.info().path));
  }
}

SharedMemory PagePeek::Allocate(size_t size) {
  const auto memory = std::make_shared<std::pair<Reservation, Buffer>>(budget_, Buffer());
  Reserve(memory->first, size);
  memory->second = Buffer(size);
  return {memory->second.span(), memory};
}

Bytes PagePeek::AtHand(uint64_t offset) {
  const uint64_t skipped = offset - stored_offset_;
  return skipped < stored_.bytes.size() ? stored_.bytes.subspan(skipped) : Bytes();
}

SharedBytes PagePeek::View(ByteRange range) {
  if (AtHand(range.begin).size() < range.size()) {
    stored_ = {};
    const SharedMemory room =
        Allocate(std::min(std::max(range.size(), least_read_), chunk_.end() - range.begin));
    file_.ReadAt(range.begin, room.bytes);
    stored_ = room;
    stored_offset_ = range.begin;
  }
  return range.size() == 0 ? SharedBytes()
                           : stored_.Part(range.begin - stored_offset_, range.size());
}

bool PagePeek::Next() {
  constexpr uint64_t kUsualHeader = 256;
  ThrowIfCancelled();
  page_offset_ += header_.total_bytes();
  entries_ += header_.is_data() ? header_.entries : 0;
  header_ = {};
  page_.reset();
  if (page_offset_ == chunk_.end() || entries_ >= chunk_.entries) {
    return false;
  }
  const PageHeader header = *ReadPageHeader(*this, {page_offset_, chunk_.end()}, kUsualHeader);
  if (header.total_bytes() > chunk_.end() - page_offset_) {
    Corrupt("the page at byte ", page_offset_, " reaches past the end of its chunk");
  }
  header_ = header;
  page_.emplace(static_cast<PageBytes&>(*this), page_offset_, header_, chunk_.codec,
                chunk_.always_compressed, least_read_ / 2);
  return true;
}

PagePeek::Levels PagePeek::ReadLevels(const Nesting& nesting) {
  const Bytes start = *page_->UpToValues(nesting);
  const auto levels =
      LevelsOf(nesting, header_, start, converted_, [&](uint64_t bytes) { Charge(bytes); });
  return {{levels.repetition, nesting.depth(), levels.entries},
          {levels.definition, nesting.max_definition, levels.entries},
          FindValues(nesting, header_, start)};
}

}  // namespace pqfeed
