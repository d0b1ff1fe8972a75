// From numbers as they are stored to numbers as they are delivered. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

/// The low bytes of as many 32-bit integers as fill a vector.
template <typename Number>
HWY_INLINE Vector<Number> LoadNarrowed(const std::byte* values) {
  if constexpr (sizeof(Number) == 4) {
    return LoadAt(Tag<Number>(), values);
  } else {
    using Wide = hwy::MakeWide<Number>;
    return hn::OrderedTruncate2To(Tag<Number>(), LoadNarrowed<Wide>(values),
                                  LoadNarrowed<Wide>(values + 4 * kLanes<Wide>));
  }
}

template <typename Number>
void NarrowTo(const std::byte* values, size_t count, std::byte* out) {
  size_t i = 0;
  for (; i + kLanes<Number> <= count; i += kLanes<Number>) {
    StoreAt(LoadNarrowed<Number>(values + 4 * i), out + i * sizeof(Number));
  }
  for (; i < count; ++i) {
    StoreUnaligned(static_cast<Number>(ValueAt<uint32_t>(values, i)), out + i * sizeof(Number));
  }
}

inline void Narrow(const std::byte* values, size_t count, size_t width, std::byte* out) {
  (width == 1 ? NarrowTo<uint8_t> : NarrowTo<uint16_t>)(values, count, out);
}

/// A vector of numbers, from the streams of their bytes.
template <typename Number>
HWY_INLINE Vector<Number> LoadJoined(const uint8_t* streams, size_t stride) {
  auto numbers = LoadWidened<Number>(streams);
#pragma GCC unroll 8
  for (size_t byte = 1; byte < sizeof(Number); ++byte) {
    numbers = hn::Or(numbers, hn::ShiftLeftSame(LoadWidened<Number>(streams + byte * stride),
                                                static_cast<int>(8 * byte)));
  }
  return numbers;
}

/// Returns how many values it has joined.
template <typename Number>
size_t JoinVectors(const uint8_t* streams, size_t stride, size_t count, std::byte* out) {
  size_t i = 0;
  for (; i + kLanes<Number> <= count; i += kLanes<Number>) {
    StoreAt(LoadJoined<Number>(streams + i, stride), out + i * sizeof(Number));
  }
  return i;
}

inline void JoinStreams(const std::byte* streams, size_t stride, size_t width, size_t count,
                        std::byte* out) {
  size_t i = 0;
  if (width <= 8 && std::has_single_bit(width)) {
    i = WithUnsigned(width, [&](auto zero) HWY_ATTR {
      return JoinVectors<decltype(zero)>(reinterpret_cast<const uint8_t*>(streams), stride, count,
                                         out);
    });
  }
  for (; i < count; ++i) {
    for (size_t stream = 0; stream < width; ++stream) {
      out[i * width + stream] = streams[stream * stride + i];
    }
  }
}

}  // namespace pqfeed::HWY_NAMESPACE
