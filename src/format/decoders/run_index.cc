#include "format/decoders/run_index.h"

#include "base/checked.h"
#include "base/search.h"
#include "format/decoders/decoders.h"

namespace pqfeed {

RunIndex::RunIndex(const ValueSection& section, ByteRange runs, int bit_width, const Charge& charge)
    : runs_(runs), bit_width_(bit_width), count_(section.count) {
  RunReader reader(section.bytes.subspan(runs.begin, runs.size()), bit_width,
                   {.byte = static_cast<uint32_t>(runs.begin)});
  if (section.read_whole) {
    return;
  }
  constexpr uint32_t kBytesPerMark = 128;
  for (uint32_t value = 0; value < count_;) {
    reader.StartRun();
    const Mark mark{value, reader.position()};
    value += reader.Next(count_ - value).count;
    if (marks_.empty() || reader.position().byte - marks_.back().position.byte >= kBytesPerMark) {
      AppendCharged(marks_, mark, charge);
    }
  }
  reader.CheckEnd();
}

const RunIndex::Mark* RunIndex::MarkBefore(uint32_t value) const {
  return LastStartingBy(marks_, &Mark::value, value);
}

RunIndex::Mark RunIndex::Approach(Mark mark, uint32_t value) const {
  const uint32_t step = std::min(value - mark.value, mark.position.left);
  mark.value += step;
  mark.position.left -= step;
  if (mark.position.packed) {
    mark.position.byte += step / 8 * static_cast<uint32_t>(bit_width_);
    mark.position.phase = step % 8;
  }
  return mark;
}

ByteRange RunIndex::RangeFor(uint32_t first, uint32_t count) const {
  if (marks_.empty()) {
    return runs_;
  }
  const Mark* before = MarkBefore(first);
  const uint64_t begin = Approach(*before, first).position.byte;
  const Mark* last = count <= 1 ? before : MarkBefore(first + count - 1);
  const Mark end = Approach(*last, first + count);
  if (end.value == first + count) {
    return {begin, end.position.byte + CeilDiv(end.position.phase * bit_width_, 8)};
  }
  return {begin, last == &marks_.back() ? runs_.end : last[1].position.byte};
}

RunReader RunIndex::Seek(const ValueRun& run) const {
  const Mark start = marks_.empty() ? Mark{} : Approach(*MarkBefore(run.first), run.first);
  RunReader reader(run.bytes, bit_width_, start.position);
  reader.Skip(run.first - start.value);
  return reader;
}

}  // namespace pqfeed
