// Levels as a bit for each. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

inline void MarkLevels(std::span<const uint8_t> levels, uint8_t least, uint64_t* marks) {
  const Tag<uint8_t> tag;
  for (size_t word = 0; word < levels.size(); word += 64) {
    const size_t count = std::min<size_t>(levels.size() - word, 64);
    uint64_t bits = 0;
    for (size_t at = 0; at < count; at += kVectorBytes) {
      const auto part = LoadUpTo<uint8_t>(&levels[word + at], count - at);
      bits |= hn::BitsFromMask(tag, hn::Ge(part, hn::Set(tag, least))) << at;
    }
    *marks++ = bits & UINT64_MAX >> (64 - count);
  }
}

inline MarkCounts RankMarks(std::span<const uint64_t> marks, const uint64_t* others, uint32_t first,
                            uint32_t* out) {
  MarkCounts counts;
  for (uint64_t left : marks) {
    const uint64_t other = *others++;
    for (; left != 0; left &= left - 1) {
      out[counts.marks++] = first + counts.others + hwy::PopCount(other & (left - 1) & ~left);
    }
    counts.others += hwy::PopCount(other);
  }
  return counts;
}

}  // namespace pqfeed::HWY_NAMESPACE
