// From deltas to values. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

/// Each lane plus all before it.
template <size_t kShift = 1, typename V>
HWY_INLINE V PrefixSums(V lanes) {
  const hn::DFromV<V> tag;
  if constexpr (kShift < hn::MaxLanes(tag)) {
    return PrefixSums<2 * kShift>(hn::Add(lanes, hn::SlideUpLanes(tag, lanes, kShift)));
  } else {
    return lanes;
  }
}

/// Delta `index`, of up to 64 bits.
HWY_INLINE uint64_t OneDelta(const Deltas& deltas, size_t index) {
  if (deltas.bit_width <= 32) {
    return PackedValue(deltas.packed.data(), deltas.packed.data() + deltas.packed.size(),
                       deltas.bit_width, index);
  }
  const size_t bit = index * deltas.bit_width;
  const Bytes from = deltas.packed.subspan(bit / 8);
  __uint128_t word = 0;
  if (from.size() >= sizeof word) {
    word = LoadUnaligned<__uint128_t>(from.data());
  } else {
    std::memcpy(&word, from.data(), from.size());
  }
  return static_cast<uint64_t>(word >> (bit % 8)) & (~uint64_t{0} >> (64 - deltas.bit_width));
}

/// With `kWrites`, every lane of `sums` holds the last value. Otherwise the lanes add up to it.
template <typename Number, bool kWrites>
class DeltaAdder {
 public:
  HWY_INLINE DeltaAdder(uint64_t value, std::byte* out) : out_(out) { AddToSums(value); }

  HWY_INLINE uint64_t value() const {
    return kWrites ? hn::GetLane(sums_) : hn::ReduceSum(kTag, sums_);
  }

  HWY_INLINE void Add(const Deltas& deltas) {
    const size_t end = deltas.skipped + deltas.count;
    const size_t begin = deltas.bit_width > 32 ? end : std::min(end, RoundUp(deltas.skipped, 8));
    const size_t count = (end - begin) / Unpacker<uint32_t>::kStep * Unpacker<uint32_t>::kStep;
    AddSingly(deltas, deltas.skipped, begin);
    if (count > 0) {
      const auto least = hn::Set(kTag, static_cast<Number>(deltas.least));
      const Unpacker<uint32_t> unpacker(deltas.bit_width,
                                        deltas.packed.data() + deltas.packed.size());
      unpacker.Visit<true>(deltas.packed.data() + begin / 8 * deltas.bit_width, count,
                           [&](Vector<uint32_t> lanes, size_t /*first*/) HWY_ATTR {
                             if constexpr (sizeof(Number) == 4) {
                               AddVector(hn::Add(lanes, least));
                             } else {
                               AddVector(hn::Add(hn::PromoteLowerTo(kTag, lanes), least));
                               AddVector(hn::Add(hn::PromoteUpperTo(kTag, lanes), least));
                             }
                           });
    }
    AddSingly(deltas, begin + count, end);
  }

 private:
  static constexpr Tag<Number> kTag{};

  HWY_INLINE void AddToSums(uint64_t sum) {
    const auto lanes = hn::Set(kTag, static_cast<Number>(sum));
    sums_ = hn::Add(sums_, kWrites ? lanes : hn::IfThenElseZero(hn::FirstN(kTag, 1), lanes));
  }

  HWY_INLINE void AddVector(Vector<Number> deltas) {
    if constexpr (kWrites) {
      deltas = PrefixSums(deltas);
      StoreAt(hn::Add(deltas, sums_), out_);
      out_ += kVectorBytes;
      deltas = hn::BroadcastLane<kLanes<Number> - 1>(deltas);
    }
    sums_ = hn::Add(sums_, deltas);
  }

  HWY_INLINE void AddSingly(const Deltas deltas, size_t begin, size_t end) {
    if (begin == end) [[likely]] {
      return;
    }
    const uint64_t before = value();
    uint64_t sum = 0;
    for (size_t index = begin; index < end; ++index) {
      sum += deltas.least + OneDelta(deltas, index);
      if constexpr (kWrites) {
        StoreUnaligned(static_cast<Number>(before + sum), out_);
        out_ += sizeof(Number);
      }
    }
    AddToSums(sum);
  }

  Vector<Number> sums_ = hn::Zero(kTag);
  std::byte* out_;
};

template <typename Number, bool kWrites>
[[gnu::flatten]] uint64_t AddDeltasAs(std::span<const Deltas> parts, uint64_t value,
                                      std::byte* out) {
  DeltaAdder<Number, kWrites> adder(value, out);
  for (const Deltas& deltas : parts) {
    adder.Add(deltas);
  }
  return adder.value();
}

inline uint64_t AddDeltas(std::span<const Deltas> parts, uint64_t value, size_t width,
                          std::byte* out) {
  if (width == 4) {
    return out == nullptr ? AddDeltasAs<uint32_t, false>(parts, value, out)
                          : AddDeltasAs<uint32_t, true>(parts, value, out);
  }
  return out == nullptr ? AddDeltasAs<uint64_t, false>(parts, value, out)
                        : AddDeltasAs<uint64_t, true>(parts, value, out);
}

}  // namespace pqfeed::HWY_NAMESPACE
