#include "scan/list_buffers.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/streaming_copy.h"

namespace pqfeed {

std::byte* ListBuffers::Growing::Extend(size_t bytes, const Charge& charge) {
  if (bytes > buffer.size() - size) {
    const size_t capacity = std::max((size + bytes) / 8 * 9 + 64, buffer.size() * 3 / 2);
    charge(capacity - buffer.size());
    Buffer larger(capacity);
    CopyBytes(items<const std::byte>(), larger.data());
    buffer = std::move(larger);
  }
  size += bytes;
  return buffer.data() + (size - bytes);
}

void ListBuffers::Clear() {
  for (Level& level : levels_) {
    level.data.size = level.valid.size = 0;
  }
  rows_.clear();
}

uint64_t ListBuffers::capacity_bytes() const {
  uint64_t bytes = 0;
  for (const Level& level : levels_) {
    bytes += level.data.buffer.size() + level.valid.buffer.size();
  }
  return bytes;
}

void ListBuffers::BeginRows(size_t batch_row, size_t count) {
  if (!rows_.empty() && rows_.back().batch_row + rows_.back().count == batch_row) {
    rows_.back().count += count;
  } else if (count > 0) {
    rows_.push_back({batch_row, count});
  }
}

std::span<int64_t> ListBuffers::AddLengths(size_t level, size_t count, const Charge& charge) {
  Growing& data = levels_[level].data;
  const bool first = data.size == 0;
  data.Extend((count + (first ? 1 : 0)) * sizeof(int64_t), charge);
  Offsets(level).front() = 0;
  return Offsets(level).last(count);
}

std::span<std::byte> ListBuffers::AddValues(uint64_t bytes, const Charge& charge) {
  return {levels_.back().data.Extend(bytes, charge), bytes};
}

void ListBuffers::ReserveValues(uint64_t bytes, const Charge& charge) {
  AddValues(bytes, charge);
  levels_.back().data.size -= bytes;
}

size_t ListBuffers::Slots(size_t level) const {
  return level == offset_levels() ? values().size() / width_
                                  : std::max<size_t>(Offsets(level).size(), 1) - 1;
}

void ListBuffers::PadMask(size_t level, size_t slots, const Charge& charge) {
  Growing& mask = levels_[level].valid;
  const size_t missing = slots - mask.size;
  std::fill_n(mask.Extend(missing, charge), missing, std::byte{1});
}

void ListBuffers::MarkNulls(size_t level, std::span<const uint8_t> valid, const Charge& charge) {
  if (std::ranges::find(valid, 0) != valid.end()) {
    PadMask(level, Slots(level) - valid.size(), charge);
    CopyBytes(std::as_bytes(valid), levels_[level].valid.Extend(valid.size(), charge));
  }
}

void ListBuffers::SumLengths(const Charge& charge) {
  for (size_t level = 0; level < offset_levels(); ++level) {
    AddLengths(level, 0, charge);
    const std::span<int64_t> offsets = Offsets(level);
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  }
}

void ListBuffers::Append(const ListBuffers& from, size_t first_row, size_t rows,
                         const Charge& charge) {
  size_t begin = first_row;
  size_t end = first_row + rows;
  for (size_t level = 0; level <= offset_levels(); ++level) {
    const auto mask = from.valid(level);
    const auto valid = mask.empty() ? mask : mask.subspan(begin, end - begin);
    if (level == offset_levels()) {
      const Bytes source = from.values().subspan(begin * width_, (end - begin) * width_);
      CopyToBatch(source, AddValues(source.size(), charge).data());
    } else {
      const auto source = from.offsets(level).subspan(begin, end - begin + 1);
      const int64_t shift = Offsets(level).back() - source.front();
      std::ranges::transform(source.subspan(1), AddLengths(level, end - begin, charge).begin(),
                             [shift](int64_t offset) { return offset + shift; });
      begin = source.front();
      end = source.back();
    }
    MarkNulls(level, valid, charge);
  }
}

void ListBuffers::Join(std::span<ListBuffers* const> parts, ListBuffers& spare,
                       const Charge& charge) {
  struct Source {
    Rows rows;
    const ListBuffers* part;
    size_t first_row;
  };
  const auto complete_masks = [&](ListBuffers& buffers) {
    for (size_t level = 0; level <= buffers.offset_levels(); ++level) {
      if (!buffers.valid(level).empty()) {
        buffers.RequireMask(level, charge);
      }
    }
  };
  ListBuffers& first = *parts.front();
  const bool first_stays = first.rows_.size() == 1 && first.rows_.front().batch_row == 0;
  std::vector<Source> sources;
  for (ListBuffers* part : parts) {
    part->SumLengths(charge);
    complete_masks(*part);
    size_t first_row = 0;
    for (const Rows& rows : part->rows_) {
      if (part != &first || !first_stays) {
        sources.push_back({rows, part, std::exchange(first_row, first_row + rows.count)});
      }
    }
  }
  if (sources.empty()) {
    return;
  }
  std::ranges::sort(sources, {}, [](const Source& source) { return source.rows.batch_row; });
  spare.Clear();
  ListBuffers& joined = first_stays ? first : spare;
  if (!first_stays) {
    spare.SumLengths(charge);
  }
  for (const Source& source : sources) {
    joined.Append(*source.part, source.first_row, source.rows.count, charge);
  }
  complete_masks(joined);
  if (!first_stays) {
    std::swap(first, spare);
  }
}

}  // namespace pqfeed
