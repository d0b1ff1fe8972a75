// From packed bits and runs to a lane for each value. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

/// Value `index` of a bit-packed run. Bits past `end` read as zero.
HWY_INLINE uint32_t PackedValue(const std::byte* packed, const std::byte* end, uint32_t bit_width,
                                size_t index) {
  const size_t bit = index * bit_width;
  const std::byte* source = packed + bit / 8;
  uint64_t word = 0;
  if (end - source >= 8) [[likely]] {
    word = LoadUnaligned<uint64_t>(source);
  } else {
    for (int shift = 0; source < end; shift += 8) {
      word |= static_cast<uint64_t>(*source++) << shift;
    }
  }
  return static_cast<uint32_t>((word >> (bit % 8)) & ((uint64_t{1} << bit_width) - 1));
}

/// Unpacks a vector of values of up to 32 bits, each from the two words that it lies in.
class WordUnpacker {
 public:
  using Lane = uint32_t;

  /// The first value begins `skipped` bits into its byte.
  HWY_INLINE explicit WordUnpacker(uint32_t bits, uint32_t skipped = 0)
      : mask_(hn::Set(tag, static_cast<uint32_t>((uint64_t{1} << bits) - 1))) {
    const auto bit = hn::Add(hn::Mul(hn::Iota(tag, 0), hn::Set(tag, bits)), hn::Set(tag, skipped));
    const auto in_word = hn::Set(tag, 31);
    low_ = hn::IndicesFromVec(tag, hn::ShiftRight<5>(bit));
    high_ = hn::IndicesFromVec(
        tag, hn::Min(hn::ShiftRight<5>(hn::Add(bit, in_word)), hn::Set(tag, kLanes<Lane> - 1)));
    right_ = hn::And(bit, in_word);
    left_ = hn::And(hn::Sub(hn::Zero(tag), bit), in_word);
  }

  HWY_INLINE Vector<Lane> operator()(Vector<Lane> words) const {
    return hn::And(hn::Or(hn::Shr(hn::TableLookupLanes(words, low_), right_),
                          hn::Shl(hn::TableLookupLanes(words, high_), left_)),
                   mask_);
  }

 private:
  static constexpr Tag<Lane> tag{};

  decltype(hn::IndicesFromVec(tag, hn::Zero(tag))) low_, high_;
  Vector<Lane> right_, left_, mask_;
};

/// Unpacks a vector of values of up to 8 bits. Each group of eight moves to a 64-bit lane, and is
/// halved there three times.
class ByteUnpacker {
 public:
  using Lane = uint8_t;

  HWY_INLINE explicit ByteUnpacker(uint32_t bits, uint32_t /*skipped*/ = 0)
      : mask_(hn::Set(Tag<Lane>(), static_cast<uint8_t>((1U << bits) - 1))),
        bits_(static_cast<int>(bits)) {
    // A shuffle of bytes stays within its 16, so a shuffle of words first brings it its two groups.
    const Tag<uint32_t> tag;
    const auto word = hn::Iota(tag, 0);
    const auto in_block = hn::Set(tag, 3);
    const auto first_byte = hn::Mul(hn::ShiftRight<2>(word), hn::Set(tag, 2 * bits));
    words_ =
        hn::IndicesFromVec(tag, hn::Add(hn::ShiftRight<2>(first_byte), hn::And(word, in_block)));
    const auto group = hn::Dup128VecFromValues(tag, 0, 4, bits, bits + 4);
    bytes_ = hn::And(hn::MulAdd(hn::Add(hn::And(first_byte, in_block), group),
                                hn::Set(tag, 0x0101'0101), hn::Set(tag, 0x0302'0100)),
                     hn::Set(tag, 0x0f0f'0f0f));
  }

  HWY_INLINE Vector<Lane> operator()(Vector<uint32_t> words) const {
    auto groups = hn::BitCast(Tag<uint64_t>(),
                              hn::TableLookupBytes(hn::TableLookupLanes(words, words_), bytes_));
    groups = Halve(groups, 0x0000'0000'ffff'ffff, 32 - 4 * bits_);
    groups = Halve(groups, 0x0000'ffff'0000'ffff, 16 - 2 * bits_);
    groups = Halve(groups, 0x00ff'00ff'00ff'00ff, 8 - bits_);
    return hn::And(hn::BitCast(Tag<Lane>(), groups), mask_);
  }

 private:
  HWY_INLINE static Vector<uint64_t> Halve(Vector<uint64_t> groups, uint64_t staying, int shift) {
    const Tag<uint64_t> tag;
    return hn::BitwiseIfThenElse(hn::Set(tag, staying), groups,
                                 hn::Shl(groups, hn::Set(tag, static_cast<uint64_t>(shift))));
  }

  decltype(hn::IndicesFromVec(Tag<uint32_t>(), hn::Zero(Tag<uint32_t>()))) words_;
  Vector<uint32_t> bytes_;
  Vector<Lane> mask_;
  int bits_;
};

/// Unpacks runs that begin at a group of eight.
template <typename Lane>
class Unpacker {
 public:
  /// Whole groups, and whole vectors.
  static constexpr size_t kStep = std::max<size_t>(kLanes<Lane>, 8);

  HWY_INLINE Unpacker(uint32_t bits, const std::byte* end)
      : first_(bits), second_(bits, 4 * bits % 8), bits_(bits), end_(end) {}

  /// Shows `visit` each vector that holds some of `count` values, and the number of its first.
  /// Without `kNearEnd`, there must be two vectors of input to spare.
  template <bool kNearEnd, typename Visitor>
  HWY_INLINE void Visit(const std::byte* packed, size_t count, const Visitor& visit) const {
    const auto stored = static_cast<size_t>(end_ - packed);
    const auto load = [&](size_t byte) HWY_ATTR {
      return LoadUpTo<uint32_t>(packed + byte, kNearEnd ? stored - byte : kVectorBytes);
    };
    for (size_t done = 0, byte = 0; done < count; done += kStep, byte += kStep / 8 * bits_) {
      PrefetchAhead(packed + byte);
      visit(first_(load(byte)), done);
      if (kLanes<Lane> < kStep && done + kLanes<Lane> < count) {
        visit(second_(load(byte + bits_ / 2)), done + kLanes<Lane>);
      }
    }
  }

  /// It writes whole vectors as far as there is room for them, which saves a tail for each run.
  HWY_INLINE void Write(const std::byte* packed, size_t count, Lane* out, const Lane* limit) const {
    const auto room = static_cast<size_t>(limit - out);
    if (static_cast<size_t>(end_ - packed) >= count * bits_ / 8 + 2 * kVectorBytes &&
        room >= count + kStep) [[likely]] {
      Visit<false>(packed, count,
                   [=](Vector<Lane> lanes, size_t first) HWY_ATTR { StoreAt(lanes, out + first); });
    } else {
      Visit<true>(packed, count, [=](Vector<Lane> lanes, size_t first) HWY_ATTR {
        StoreUpTo(lanes, out + first, (room - first) * sizeof(Lane));
      });
    }
  }

 private:
  using OfLanes = std::conditional_t<sizeof(Lane) == 1, ByteUnpacker, WordUnpacker>;

  OfLanes first_;
  /// For the rest of a group, where a vector takes only half of one.
  OfLanes second_;
  size_t bits_;
  const std::byte* end_;
};

inline void Unpack(Bytes packed, uint32_t bit_width, size_t count, uint32_t* out) {
  Unpacker<uint32_t>(bit_width, packed.data() + packed.size())
      .Write(packed.data(), count, out, out + count);
}

/// It may write anything from `count` up to `room`.
template <typename Lane>
void UnpackRuns(RunReader& runs, size_t count, Lane* out, size_t room) {
  // A copy, which stores through `out` cannot change, stays in registers.
  RunReader reader = runs;
  const Lane* const limit = out + room;
  if (const size_t singly = std::min<size_t>((8U - reader.position().phase) % 8, count);
      singly > 0) {
    const RunReader::Run run = reader.Next(singly);
    for (size_t i = 0; i < run.count; ++i) {
      *out++ = static_cast<Lane>(
          PackedValue(run.packed, reader.end(), reader.bit_width(), run.phase + i));
    }
    count -= run.count;
  }
  const Unpacker<Lane> unpacker(reader.bit_width(), reader.end());
  while (count > 0) {
    const RunReader::Run run = reader.Next(count);
    if (run.packed != nullptr) {
      unpacker.Write(run.packed, run.count, out, limit);
    } else {
      const auto value = hn::Set(Tag<Lane>(), static_cast<Lane>(run.repeated_value));
      for (size_t done = 0; done < run.count; done += kLanes<Lane>) {
        StoreUpTo(value, out + done, static_cast<size_t>(limit - out - done) * sizeof(Lane));
      }
    }
    out += run.count;
    count -= run.count;
  }
  runs = reader;
}

inline void UnpackLevels(RunReader& runs, std::span<uint8_t> out) {
  UnpackRuns(runs, out.size(), out.data(), out.size());
}

}  // namespace pqfeed::HWY_NAMESPACE
