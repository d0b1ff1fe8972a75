// What the kernels share. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Lane>
using Tag = hn::ScalableTag<Lane>;
template <typename Lane>
using Vector = hn::Vec<Tag<Lane>>;
template <typename Lane>
constexpr size_t kLanes = hn::MaxLanes(Tag<Lane>());
constexpr size_t kVectorBytes = kLanes<uint8_t>;

// Pages and batches hold numbers at any alignment, so these go by bytes. They must not have the
// names of Highway's aligned ones, which argument-dependent lookup would prefer.

template <typename D>
HWY_INLINE hn::Vec<D> LoadAt(D tag, const void* source) {
  return hn::BitCast(tag,
                     hn::LoadU(hn::Repartition<uint8_t, D>(), static_cast<const uint8_t*>(source)));
}

template <typename V>
HWY_INLINE void StoreAt(V vector, void* out) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, static_cast<uint8_t*>(out));
}

/// Reads at most `size` bytes. The others are zero.
template <typename Lane>
HWY_INLINE Vector<Lane> LoadUpTo(const void* source, size_t size) {
  if (size >= kVectorBytes) [[likely]] {
    return LoadAt(Tag<Lane>(), source);
  }
  return hn::BitCast(Tag<Lane>(),
                     hn::LoadN(Tag<uint8_t>(), static_cast<const uint8_t*>(source), size));
}

template <typename V>
HWY_INLINE void StoreUpTo(V vector, void* out, size_t size) {
  if (size >= kVectorBytes) [[likely]] {
    return StoreAt(vector, out);
  }
  hn::StoreN(hn::BitCast(Tag<uint8_t>(), vector), Tag<uint8_t>(), static_cast<uint8_t*>(out), size);
}

/// The two may overlap.
template <size_t kBytes>
HWY_INLINE void Move(const std::byte* source, std::byte* out) {
  const hn::CappedTag<uint8_t, kBytes> tag;
  constexpr size_t kStep = hn::MaxLanes(tag);
  for (size_t at = 0; at < kBytes; at += kStep) {
    StoreAt(LoadAt(tag, source + at), out + at);
  }
}

/// A byte for each lane.
template <typename Lane>
HWY_INLINE Vector<Lane> LoadWidened(const uint8_t* source) {
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Tag<Lane>>(), source);
  if constexpr (sizeof(Lane) == 1) {
    return bytes;
  } else {
    return hn::PromoteTo(Tag<Lane>(), bytes);
  }
}

/// Pages and batches are seldom in the cache, and the processor's own prefetching starts anew at
/// every 4 KiB. The address is an integer, since C++ may not point past the end of a buffer.
HWY_INLINE void PrefetchAhead(const void* bytes, uintptr_t distance = kKiB) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(bytes) + distance));
}

/// `value`, or `otherwise` if `test` is zero. Compilers would make a branch of it.
HWY_INLINE uintptr_t UnlessZero(uintptr_t test, uintptr_t value, uintptr_t otherwise) {
#if HWY_ARCH_X86_64
  asm("test %1, %1; cmovz %2, %0" : "+r"(value) : "r"(test), "r"(otherwise) : "cc");
  return value;
#else
  return value ^ ((value ^ otherwise) & (test == 0 ? UINTPTR_MAX : 0));
#endif
}

/// Calls `function` with a zero of the unsigned type that has `width` bytes.
template <typename Function>
HWY_INLINE auto WithUnsigned(size_t width, const Function& function) {
  switch (width) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    default:
      return function(uint64_t{});
  }
}

}  // namespace pqfeed::HWY_NAMESPACE
