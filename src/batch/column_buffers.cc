#include "batch/column_buffers.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"

namespace pqfeed {
namespace {

/// With room to spare, since the next batch will differ a little.
uint64_t Roomy(uint64_t bytes) { return bytes + bytes / 4; }

}  // namespace

ColumnBuffers::ColumnBuffers(const Column& column, std::byte* given)
    : levels_(column.offset_levels()),
      width_(ByteWidth(column.dtype)),
      row_values_(column.is_fixed() ? column.row_values() : 0),
      ragged_depth_(column.ragged_depth),
      nullable_(column.nullable),
      given_(given),
      depths_(std::max<size_t>(levels_, 1) + 1) {}

uint64_t ColumnBuffers::BytesOf(size_t depth, uint64_t slots) const {
  if (depth < levels_) {
    return CheckedMul(slots + 1, sizeof(int64_t));
  }
  return depth + 1 == depths_.size() && given_ == nullptr ? CheckedMul(slots, width_) : 0;
}

void ColumnBuffers::Begin(uint64_t capacity, const Charge& charge) {
  for (Depth& depth : depths_) {
    depth.slots = depth.committed = 0;
    depth.masked = false;
  }
  const size_t known = levels_ == 0 ? 1 : 0;
  const uint64_t bytes =
      BytesOf(known, levels_ == 0 ? CheckedMul(capacity, row_values_) : capacity);
  if (Buffer& data = depths_[known].data; data.size() < bytes) {
    charge(bytes - data.size());
    data.Grow(bytes, 0);
  }
}

void ColumnBuffers::BeginPart(uint64_t rows, const Charge& charge) {
  for (Depth& depth : depths_) {
    depth.slots = depth.committed;
  }
  Resize(0, depths_[0].slots + rows, charge);
  if (levels_ == 0) {
    Resize(1, depths_[0].slots * row_values_, charge);
  }
  if (nullable_) {
    RequireMask(0, charge);
  }
}

uint64_t ColumnBuffers::BytesToResize(size_t depth, uint64_t slots) const {
  const uint64_t bytes = BytesOf(depth, slots);
  return bytes > depths_[depth].data.size() ? Roomy(bytes) - depths_[depth].data.size() : 0;
}

void ColumnBuffers::Resize(size_t index, uint64_t slots, const Charge& charge) {
  Depth& depth = depths_[index];
  if (const uint64_t more = BytesToResize(index, slots); more > 0) {
    charge(more);
    depth.data.Grow(depth.data.size() + more, depth.slots == 0 ? 0 : BytesOf(index, depth.slots));
  }
  if (depth.masked && slots > depth.slots) {
    if (slots > depth.mask.size()) {
      charge(Roomy(slots) - depth.mask.size());
      depth.mask.Grow(Roomy(slots), depth.slots);
    }
    std::fill_n(depth.mask.data() + depth.slots, slots - depth.slots, std::byte{1});
  }
  depth.slots = slots;
}

uint8_t* ColumnBuffers::RequireMask(size_t index, const Charge& charge) {
  if (Depth& depth = depths_[index]; !depth.masked) {
    if (depth.slots > depth.mask.size()) {
      charge(depth.slots - depth.mask.size());
      depth.mask.Grow(depth.slots, 0);
    }
    std::fill_n(depth.mask.data(), depth.slots, std::byte{1});
    depth.masked = true;
  }
  return mask(index);
}

void ColumnBuffers::EndPart() {
  for (size_t level = 0; level < levels_; ++level) {
    const Depth& depth = depths_[level];
    // Unsigned, since a page that changed may have left anything there.
    auto* const ends = reinterpret_cast<uint64_t*>(offsets(level));
    ends[0] = 0;
    std::partial_sum(ends + depth.committed, ends + depth.slots + 1, ends + depth.committed);
    if (ends[depth.slots] != depths_[level + 1].slots) {
      Corrupt("a page changed while it was decoded");
    }
  }
  for (Depth& depth : depths_) {
    depth.committed = depth.slots;
  }
}

uint64_t ColumnBuffers::bytes() const {
  uint64_t bytes = kOwnBytes;
  for (const Depth& depth : depths_) {
    bytes += depth.data.size() + depth.mask.size();
  }
  return bytes;
}

ColumnView ColumnBuffers::View() const {
  const auto valid = [&](size_t depth) {
    return std::span<const uint8_t>(mask(depth), depths_[depth].masked ? depths_[depth].slots : 0);
  };
  ColumnView view{.values = {values(), value_bytes()}, .valid = valid(0)};
  for (size_t level = 0; level < levels_; ++level) {
    view.offsets.emplace_back(offsets(level), depths_[level].slots + 1);
  }
  const size_t item_depths = levels_ == 0 ? 1 : ragged_depth_;
  for (size_t depth = 1; depth <= item_depths; ++depth) {
    if (depths_[depth].masked) {
      view.item_valid.resize(item_depths);
      view.item_valid[depth - 1] = valid(depth);
    }
  }
  return view;
}

}  // namespace pqfeed
