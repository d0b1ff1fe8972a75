// Decoding Snappy. See kernels.cc.
//
// Where an element begins is known only from the one before, so a decoder mostly waits for that
// chain. This one first decodes every byte of a block of input as if an element began there, a
// vector at a time. The chain is then one load and one addition for two elements, and a literal and
// a copy are the same move without a branch.
namespace pqfeed::HWY_NAMESPACE {

/// What an element would be that began at each byte of a block.
struct alignas(64) SnappyTable {
  static constexpr size_t kBlock = 2 * kKiB;
  /// A plain element is one move of this many bytes, and is stored in no more.
  static constexpr size_t kMove = 32;
  /// The table goes on past its block, to hold the second element of any pair that begins there.
  static constexpr size_t kMargin = 64;
  /// How far past a block its table and its plain elements read.
  static constexpr size_t kOverreach = kMargin + 64 + 2;

  /// The next two hold only for a plain element. The second is for it and the one after it.
  std::array<uint8_t, kBlock + kMargin> stored_bytes;
  std::array<uint8_t, kBlock + kMargin> stored_pair_bytes;
  /// 0 unless the element is plain: short, and not a copy of its own output.
  std::array<uint8_t, kBlock + kMargin> lengths;
  /// 0 for a literal.
  std::array<uint16_t, kBlock + kMargin> distances;

  HWY_INLINE void Fill(const std::byte* block, size_t size) {
    for (size_t at = 0; at < size + kMargin; at += kVectorBytes) {
      PrefetchAhead(block + at, 2 * kBlock);
      FillElements(block + at, at);
    }
    for (size_t at = 0; at < size; at += kVectorBytes) {
      FillPairs(at);
    }
  }

 private:
  static constexpr Tag<uint8_t> kBytes{};

  HWY_INLINE static Vector<uint8_t> All(uint8_t value) { return hn::Set(kBytes, value); }

  HWY_INLINE void FillElements(const std::byte* stored, size_t at) {
    const auto tag = LoadAt(kBytes, stored);
    const auto kind = hn::And(tag, All(3));
    const auto literal = hn::Eq(kind, All(SnappyElement::kLiteral));
    const auto short_copy = hn::Eq(kind, All(SnappyElement::kShortCopy));
    const auto code = hn::ShiftRight<2>(tag);
    const auto length =
        hn::Add(hn::IfThenElse(short_copy, hn::Add(hn::And(code, All(7)), All(3)), code), All(1));
    const auto low = LoadAt(kBytes, stored + 1);
    const auto high =
        hn::IfThenElse(short_copy, hn::ShiftRight<5>(tag), LoadAt(kBytes, stored + 2));
    // The longest that is plain. A copy from nearby may be as long as its distance.
    auto most = hn::IfThenElse(hn::Eq(high, All(0)), hn::Min(low, All(kMove)), All(kMove));
    most = hn::IfThenElse(literal, All(kMove - 1), most);
    most = hn::IfThenZeroElse(hn::Eq(kind, All(SnappyElement::kFarCopy)), most);
    StoreAt(hn::Add(hn::IfThenElse(literal, length, kind), All(1)), &stored_bytes[at]);
    StoreAt(hn::IfThenElseZero(hn::Eq(hn::Min(length, most), length), length), &lengths[at]);
    hn::StoreInterleaved2(hn::IfThenZeroElse(literal, low), hn::IfThenZeroElse(literal, high),
                          kBytes, reinterpret_cast<uint8_t*>(&distances[at]));
  }

  /// A shuffle stays within 16 bytes, and the second element begins in one of three such parts.
  HWY_INLINE void FillPairs(size_t at) {
    const auto first = LoadAt(kBytes, &stored_bytes[at]);
    const auto place = hn::Add(hn::And(hn::Iota(kBytes, 0), All(15)), first);
    const auto in_part = hn::And(place, All(15));
    auto second = hn::TableLookupBytes(first, in_part);
    for (const uint8_t part : {16, 32}) {
      second = hn::IfThenElse(
          hn::TestBit(place, All(part)),
          hn::TableLookupBytes(LoadAt(kBytes, &stored_bytes[at + part]), in_part), second);
    }
    StoreAt(hn::Add(first, second), &stored_pair_bytes[at]);
  }
};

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
  const uintptr_t last = first + out.size() - 2 * SnappyTable::kMove;
  const uintptr_t literals = reinterpret_cast<uintptr_t>(block) + 1;
  std::byte* next = cursor;
  const auto decode = [&](size_t element) HWY_ATTR {
    const size_t length = table.lengths[element];
    const size_t distance = table.distances[element];
    const uintptr_t copied = reinterpret_cast<uintptr_t>(next) - distance;
    if (length == 0 || static_cast<intptr_t>(copied) < static_cast<intptr_t>(first)) [[unlikely]] {
      return false;
    }
    const uintptr_t source = UnlessZero(distance, copied, literals + element);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    Move<SnappyTable::kMove>(reinterpret_cast<const std::byte*>(source), next);
    next += length;
    return true;
  };
  while (at < size && reinterpret_cast<uintptr_t>(next) <= last) {
    PrefetchAhead(next);
    const size_t third = at + table.stored_pair_bytes[at];
    if (!decode(at)) {
      break;
    }
    at += table.stored_bytes[at];
    if (!decode(at)) {
      break;
    }
    at = third;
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
        out.size() < 2 * SnappyTable::kMove || elements.size() < SnappyTable::kOverreach
            ? 0
            : std::min(elements.size() - SnappyTable::kOverreach, SnappyTable::kBlock);
    if (size > 0) {
      table.Fill(elements.data(), size);
    }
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
