// Strings and binary, end to end. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

/// A value of up to `kMove` bytes is copied with the bytes after it, which saves a call and a
/// branch on its length, and is overwritten by the next.
template <size_t kMove, bool kIndexed>
HWY_NOINLINE std::span<std::byte> JoinByMoves(const PickedArrays values, Bytes source,
                                              std::span<std::byte> out) {
  const auto last_source = std::ssize(source) - static_cast<ptrdiff_t>(kMove);
  std::byte* next = out.data();
  std::byte* const end = next + out.size();
  const std::byte* const limit = end - std::min(kMove, out.size());
  for (size_t i = 0; i < values.count; ++i) {
    const ByteRange value = values.arrays[kIndexed ? values.indices[i] : i];
    if (value.size() <= kMove && static_cast<ptrdiff_t>(value.begin) <= last_source && next < limit)
        [[likely]] {
      PrefetchAhead(next);
      Move<kMove>(source.data() + value.begin, next);
    } else if (value.size() <= static_cast<size_t>(end - next)) {
      CopyToBatch(source.subspan(value.begin, value.size()), next);
    } else {
      Corrupt("the page changed while it was decoded");
    }
    next += value.size();
  }
  return {next, end};
}

template <bool kIndexed>
auto JoinFor(size_t mean_bytes) {
  if (mean_bytes <= 8) {
    return JoinByMoves<16, kIndexed>;
  }
  return mean_bytes <= 24 ? JoinByMoves<32, kIndexed> : JoinByMoves<kLongestMove, kIndexed>;
}

inline std::span<std::byte> JoinArrays(const PickedArrays& values, Bytes source,
                                       std::span<std::byte> out) {
  return (values.indices != nullptr ? JoinFor<true> : JoinFor<false>)(values.mean_bytes)(
      values, source, out);
}

}  // namespace pqfeed::HWY_NAMESPACE
