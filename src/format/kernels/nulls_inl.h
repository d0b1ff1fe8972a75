// Counting nulls, and making room for them. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

/// Moves the first lanes to those whose flag is set. The others then hold anything.
template <typename Number>
HWY_INLINE Vector<Number> Spread(Vector<Number> values, hn::Mask<Tag<Number>> mask,
                                 const uint8_t* flags) {
  if constexpr (kVectorBytes == 64 || kLanes<Number> > 8) {
    return hn::Expand(values, mask);
  } else {
    // The product's bytes count the flags before them, which is where each value comes from.
    uint64_t before = 0;
    std::memcpy(&before, flags, kLanes<Number>);
    before *= 0x0101'0101'0101'0100;
    const auto sources = LoadWidened<Number>(reinterpret_cast<const uint8_t*>(&before));
    return hn::TableLookupLanes(values, hn::IndicesFromVec(Tag<Number>(), sources));
  }
}

template <typename Number>
void ExpandAs(std::byte* values, std::span<const uint8_t> valid, size_t present,
              const std::byte* fill_bytes) {
  const Tag<Number> tag;
  const auto fill = LoadUnaligned<Number>(fill_bytes);
  // Once as many places as values are left, those are where they belong.
  size_t end = valid.size();
  while (end >= kLanes<Number> && end > present) {
    end -= kLanes<Number>;
    const auto mask = hn::Ne(LoadWidened<Number>(&valid[end]), hn::Zero(tag));
    present -= hn::CountTrue(tag, mask);
    const auto moved =
        Spread<Number>(LoadAt(tag, values + present * sizeof(Number)), mask, &valid[end]);
    StoreAt(hn::IfThenElse(mask, moved, hn::Set(tag, fill)), values + end * sizeof(Number));
  }
  while (end > present) {
    present -= valid[--end];
    const auto keep = static_cast<Number>(Number{0} - valid[end]);
    StoreUnaligned(static_cast<Number>((ValueAt<Number>(values, present) & keep) | (fill & ~keep)),
                   values + end * sizeof(Number));
  }
}

inline void ExpandNulls(std::byte* values, size_t width, std::span<const uint8_t> valid,
                        size_t present, const std::byte* fill) {
  WithUnsigned(width, [&](auto zero) HWY_ATTR {
    return ExpandAs<decltype(zero)>(values, valid, present, fill);
  });
}

inline size_t CountOnes(std::span<const uint8_t> bytes) {
  const Tag<uint8_t> tag;
  size_t ones = 0;
  for (size_t i = 0; i < bytes.size(); i += kVectorBytes) {
    ones +=
        hn::CountTrue(tag, hn::Eq(LoadUpTo<uint8_t>(&bytes[i], bytes.size() - i), hn::Set(tag, 1)));
  }
  return ones;
}

}  // namespace pqfeed::HWY_NAMESPACE
