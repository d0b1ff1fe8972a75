// Decoding Snappy. See kernels.cc.
//
// Where an element begins is known only from the one before, so a decoder mostly waits for that
// chain. This one first decodes every byte of a block of input as if an element began there, a
// vector at a time. The chain is then one load and one addition for each element, and a literal and
// a copy are the same move without a branch.
namespace pqfeed::HWY_NAMESPACE {

/// What an element would be that began at each byte of a block.
struct alignas(64) SnappyTable {
  static constexpr size_t kBlock = kKiB;
  /// A plain element is one move of this many bytes.
  static constexpr size_t kMove = 32;
  /// How far past a block its table and its plain elements read.
  static constexpr size_t kOverreach = 64 + 2;

  std::array<uint8_t, kBlock> stored_bytes;
  /// 0 unless the element is plain: short, and not a copy of its own output.
  std::array<uint8_t, kBlock> lengths;
  /// 0 for a literal.
  std::array<uint16_t, kBlock> distances;

  HWY_INLINE void Fill(const std::byte* block, size_t size) {
    const Tag<uint8_t> bytes;
    const auto one = hn::Set(bytes, 1);
    for (size_t at = 0; at < size; at += kVectorBytes) {
      PrefetchAhead(block + at, 2 * kBlock);
      const auto tag = LoadAt(bytes, block + at);
      const auto kind = hn::And(tag, hn::Set(bytes, 3));
      const auto literal = hn::Eq(kind, hn::Set(bytes, SnappyElement::kLiteral));
      const auto short_copy = hn::Eq(kind, hn::Set(bytes, SnappyElement::kShortCopy));
      const auto code = hn::ShiftRight<2>(tag);
      const auto length =
          hn::IfThenElse(short_copy, hn::Add(hn::And(code, hn::Set(bytes, 7)), hn::Set(bytes, 4)),
                         hn::Add(code, one));
      const auto low = LoadAt(bytes, block + at + 1);
      const auto high =
          hn::IfThenElse(short_copy, hn::ShiftRight<5>(tag), LoadAt(bytes, block + at + 2));
      // The most that it can take in one move. For a copy from nearby, that is its distance.
      auto most = hn::Set(bytes, kMove);
      most = hn::IfThenElse(hn::AndNot(literal, hn::Eq(high, hn::Zero(bytes))), hn::Min(low, most),
                            most);
      most = hn::IfThenZeroElse(hn::Eq(kind, hn::Set(bytes, SnappyElement::kFarCopy)), most);
      StoreAt(hn::Add(hn::IfThenElse(literal, length, kind), one), &stored_bytes[at]);
      StoreAt(hn::IfThenElseZero(hn::Le(length, most), length), &lengths[at]);
      hn::StoreInterleaved2(hn::IfThenZeroElse(literal, low), hn::IfThenZeroElse(literal, high),
                            bytes, reinterpret_cast<uint8_t*>(&distances[at]));
    }
  }
};

/// The two may overlap.
template <size_t kBytes>
HWY_INLINE void Move(const std::byte* source, std::byte* out) {
  const hn::CappedTag<uint8_t, kBytes> tag;
  constexpr size_t kStep = hn::MaxLanes(tag);
  for (size_t at = 0; at < kBytes; at += kStep) {
    StoreAt(LoadAt(tag, source + at), out + at);
  }
}

/// For each distance up to 16, the byte before a copy that each of its bytes repeats.
constexpr auto kSnappyRepeats = [] {
  std::array<std::array<uint8_t, SnappyElement::kLongestCopy>, 17> table{};
  for (size_t distance = 1; distance < table.size(); ++distance) {
    for (size_t at = 0; at < table[distance].size(); ++at) {
      table[distance][at] = static_cast<uint8_t>(at % distance);
    }
  }
  return table;
}();

/// Writes as much as the longest copy.
HWY_INLINE void CopyFromOutput(size_t distance, std::byte* out) {
  const hn::Full128<uint8_t> tag;
  const std::byte* const source = out - distance;
  if (distance >= SnappyElement::kLongestCopy) {
    Move<SnappyElement::kLongestCopy>(source, out);
  } else if (distance > 16) {
    for (size_t at = 0; at < SnappyElement::kLongestCopy; at += 16) {
      Move<16>(source + at, out + at);
    }
  } else {
    const auto pattern = LoadAt(tag, source);
    for (size_t at = 0; at < SnappyElement::kLongestCopy; at += 16) {
      StoreAt(hn::TableLookupBytes(pattern, LoadAt(tag, &kSnappyRepeats[distance][at])), out + at);
    }
  }
}

/// Decodes any one element to `next`, and moves past it. Returns kExact if all of it fitted.
HWY_INLINE SnappyEnd DecodeElement(Bytes& rest, std::span<std::byte> out, std::byte*& next) {
  const std::optional<SnappyElement> element = TakeSnappyElement(rest);
  if (!element) {
    return SnappyEnd::kCutShort;
  }
  const auto done = static_cast<size_t>(next - out.data());
  const size_t room = out.size() - done;
  const size_t length = std::min<uint64_t>(element->length, room);
  if (element->literal) {
    if (element->bytes.size() < length) {
      return SnappyEnd::kCutShort;
    }
    std::memcpy(next, element->bytes.data(), length);
  } else if (element->distance - 1 >= done) {
    return SnappyEnd::kDamaged;
  } else if (room >= SnappyElement::kLongestCopy) {
    CopyFromOutput(element->distance, next);
  } else {
    for (size_t at = done; at < done + length; ++at) {
      out[at] = out[at - element->distance];
    }
  }
  next += length;
  return length == element->length ? SnappyEnd::kExact : SnappyEnd::kOutputFull;
}

/// Decodes from byte `at` of a block of `size` until an element is not plain, or the block or the
/// room ends. Returns where in the block that is.
HWY_INLINE size_t DecodePlainElements(const SnappyTable& table, const std::byte* block, size_t at,
                                      size_t size, std::span<std::byte> out, std::byte*& cursor) {
  // Integers, since the distance of a damaged copy leads out of the buffer.
  const auto first = reinterpret_cast<uintptr_t>(out.data());
  const uintptr_t last = first + out.size() - SnappyTable::kMove;
  const uintptr_t literals = reinterpret_cast<uintptr_t>(block) + 1;
  std::byte* next = cursor;
  while (at < size && reinterpret_cast<uintptr_t>(next) <= last) {
    const size_t length = table.lengths[at];
    const size_t distance = table.distances[at];
    const uintptr_t copied = reinterpret_cast<uintptr_t>(next) - distance;
    if (length == 0 || static_cast<intptr_t>(copied) < static_cast<intptr_t>(first)) [[unlikely]] {
      break;
    }
    const uintptr_t source = UnlessZero(distance, copied, literals + at);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    Move<SnappyTable::kMove>(reinterpret_cast<const std::byte*>(source), next);
    next += length;
    at += table.stored_bytes[at];
  }
  cursor = next;
  return at;
}

inline SnappyEnd DecodeSnappy(Bytes elements, std::span<std::byte> out) {
  SnappyTable table;
  std::byte* next = out.data();
  std::byte* const end = next + out.size();
  while (next < end) {
    // The last few elements have no table.
    const size_t size =
        out.size() < SnappyTable::kMove || elements.size() < SnappyTable::kOverreach
            ? 0
            : std::min(elements.size() - SnappyTable::kOverreach, SnappyTable::kBlock);
    table.Fill(elements.data(), size);
    size_t at = 0;
    do {
      at = DecodePlainElements(table, elements.data(), at, size, out, next);
      if ((at < size || size == 0) && next < end) {
        Bytes rest = elements.subspan(at);
        if (const SnappyEnd stop = DecodeElement(rest, out, next); stop != SnappyEnd::kExact) {
          return stop;
        }
        at = elements.size() - rest.size();
      }
    } while (at < size && next < end);
    elements = elements.subspan(at);
  }
  return elements.empty() ? SnappyEnd::kExact : SnappyEnd::kOutputFull;
}

}  // namespace pqfeed::HWY_NAMESPACE
