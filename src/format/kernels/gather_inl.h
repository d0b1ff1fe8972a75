// From dictionary indices to numbers. See kernels.cc.
namespace pqfeed::HWY_NAMESPACE {

[[noreturn]] inline void FailIndex(uint32_t index, uint32_t dictionary_size) {
  Corrupt("dictionary index ", index, " is past the dictionary's ", dictionary_size, " values");
}

template <typename Number>
HWY_INLINE Number ValueAt(const std::byte* values, size_t index) {
  return LoadUnaligned<Number>(values + index * sizeof(Number));
}

template <typename Number>
HWY_INLINE Number CheckedValueAt(const NumberTable& table, uint32_t index) {
  if (index >= table.count) {
    FailIndex(index, table.count);
  }
  return ValueAt<Number>(table.values, index);
}

/// A table of up to two or four vectors, in which a shuffle looks up a vector of values.
template <typename Number, size_t kVectors>
class RegisterTable {
 public:
  using Index = uint8_t;

  HWY_INLINE explicit RegisterTable(const NumberTable& table) {
    const size_t bytes = table.count * sizeof(Number);
    for (size_t part = 0; part < kVectors; ++part) {
      const size_t start = std::min(bytes, part * kVectorBytes);
      parts_[part] = LoadUpTo<Number>(table.values + start, bytes - start);
    }
  }

  HWY_INLINE void Write(const Index* indices, size_t count, std::byte* out) const {
    const Tag<Number> tag;
    const auto parts = parts_;
    for (size_t i = 0; i < count; i += kLanes<Number>) {
      const auto index = LoadWidened<Number>(indices + i);
      const auto in_pair = hn::IndicesFromVec(
          tag, hn::And(index, hn::Set(tag, static_cast<Number>(2 * kLanes<Number> - 1))));
      auto values = hn::TwoTablesLookupLanes(tag, parts[0], parts[1], in_pair);
      if constexpr (kVectors == 4) {
        values = hn::IfThenElse(hn::TestBit(index, hn::Set(tag, Number{2 * kLanes<Number>})),
                                hn::TwoTablesLookupLanes(tag, parts[2], parts[3], in_pair), values);
      }
      PrefetchAhead(out + i * sizeof(Number));
      StoreUpTo(values, out + i * sizeof(Number), (count - i) * sizeof(Number));
    }
  }

 private:
  std::array<Vector<Number>, kVectors> parts_;
};

/// Any other table. The gather instructions are slower than plain loads on most processors.
template <typename Number>
class MemoryTable {
 public:
  using Index = uint32_t;

  HWY_INLINE explicit MemoryTable(const NumberTable& table) : table_(table) {}

  HWY_INLINE void Write(const Index* indices, size_t count, std::byte* out) const {
    const std::byte* const values = table_.values;
    size_t i = 0;
    // Writers number values as they first meet them, so where few repeat, most are consecutive.
    if (count - 1 - (indices[count - 1] - indices[0]) < count / 16) {
      for (; i + kGroup <= count; i += kGroup) {
        std::byte* const to = out + i * sizeof(Number);
        PrefetchAhead(to);
        if (AreConsecutive(indices + i)) [[likely]] {
          PrefetchAhead(values + indices[i] * sizeof(Number), 2 * kKiB);
          std::memcpy(to, values + indices[i] * sizeof(Number), kGroup * sizeof(Number));
        } else {
          WriteGroup(indices + i, values, to);
        }
      }
    } else if (table_.count * sizeof(Number) > 256 * kKiB) {
      // A prefetch does not hold up the instructions behind it, so more misses overlap than with
      // loads alone. For a table that stays in the second-level cache it is only more work.
#pragma GCC unroll 8
      for (size_t ahead = 0; ahead < count; ++ahead) {
        __builtin_prefetch(values + indices[ahead] * sizeof(Number));
      }
    }
    for (; i + kGroup <= count; i += kGroup) {
      PrefetchAhead(out + i * sizeof(Number));
      WriteGroup(indices + i, values, out + i * sizeof(Number));
    }
    for (; i < count; ++i) {
      StoreUnaligned(ValueAt<Number>(values, indices[i]), out + i * sizeof(Number));
    }
  }

 private:
  static constexpr size_t kGroup = 8;

  HWY_INLINE static bool AreConsecutive(const Index* indices) {
    const hn::CappedTag<Index, kGroup> tag;
    auto differences = hn::Zero(tag);
    for (size_t lane = 0; lane < kGroup; lane += hn::Lanes(tag)) {
      const auto expected = hn::Add(hn::Set(tag, indices[0]), hn::Iota(tag, lane));
      differences = hn::Or(differences, hn::Xor(LoadAt(tag, indices + lane), expected));
    }
    return hn::AllBits0(tag, differences);
  }

  /// Look-ups wait for the cache, and the fewer loads and stores each takes, the more of them the
  /// processor holds at once.
  HWY_INLINE static void WriteGroup(const Index* indices, const std::byte* values, std::byte* out) {
    if constexpr (sizeof(Number) < 4) {
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kGroup; ++lane) {
        auto value = ValueAt<Number>(values, indices[lane]);
        asm("" : "+r"(value));  // putting a vector together would be slower than eight stores
        StoreUnaligned(value, out + lane * sizeof(Number));
      }
    } else {
      const hn::CappedTag<Number, 32 / sizeof(Number)> tag;
#pragma GCC unroll 4
      for (size_t lane = 0; lane < kGroup; lane += hn::Lanes(tag)) {
        StoreAt(LookUp<hn::MaxLanes(tag)>(tag, indices + lane, values),
                out + lane * sizeof(Number));
      }
    }
  }

  /// The values for `kCount` indices, repeated to fill the vector.
  template <size_t kCount, typename D>
  HWY_INLINE static hn::Vec<D> LookUp(D tag, const Index* indices, const std::byte* values) {
    if constexpr (kCount == 2) {
      const auto pair = LoadUnaligned<uint64_t>(reinterpret_cast<const std::byte*>(indices));
      return hn::OddEven(hn::Set(tag, ValueAt<Number>(values, pair >> 32)),
                         hn::Set(tag, ValueAt<Number>(values, pair & UINT32_MAX)));
    } else {
      const auto low = LookUp<kCount / 2>(tag, indices, values);
      const auto high = LookUp<kCount / 2>(tag, indices + kCount / 2, values);
      if constexpr (kCount == hn::MaxLanes(D())) {
        return hn::ConcatUpperLower(tag, high, low);
      } else {
        const hn::Repartition<uint64_t, D> pairs;
        return hn::BitCast(tag, hn::OddEven(hn::BitCast(pairs, high), hn::BitCast(pairs, low)));
      }
    }
  }

  NumberTable table_;
};

/// UnpackRuns, which throws unless all indices are below `limit`.
template <typename Index>
HWY_INLINE void UnpackChecked(RunReader& runs, uint32_t limit, size_t count, Index* indices,
                              size_t room) {
  UnpackRuns(runs, count, indices, room);
  if (count == 0 || uint64_t{limit} >> runs.bit_width() != 0) {
    return;
  }
  const Tag<Index> tag;
  auto highest = hn::Zero(tag);
  size_t i = 0;
  for (; i + 4 * kLanes<Index> <= count; i += 4 * kLanes<Index>) {
    const auto part = [&](size_t number)
                          HWY_ATTR { return LoadAt(tag, indices + i + number * kLanes<Index>); };
    highest = hn::Max(highest, hn::Max(hn::Max(part(0), part(1)), hn::Max(part(2), part(3))));
  }
  for (; i < count; i += kLanes<Index>) {
    highest = hn::Max(highest, LoadUpTo<Index>(indices + i, (count - i) * sizeof(Index)));
  }
  if (limit == 0 ||
      !hn::AllFalse(tag, hn::Gt(highest, hn::Set(tag, static_cast<Index>(limit - 1))))) {
    for (; *indices < limit; ++indices) {
    }
    FailIndex(*indices, limit);
  }
}

inline void UnpackIndices(RunReader& runs, uint32_t dictionary_size, std::span<uint32_t> out) {
  UnpackChecked(runs, dictionary_size, out.size(), out.data(), out.size());
}

/// Indices are unpacked a block ahead of their use, so that look-ups need not know of runs.
template <typename Number, typename Table>
void GatherFrom(RunReader& reader, size_t count, const NumberTable& numbers, std::byte* out) {
  using Index = Table::Index;
  constexpr size_t kBlock = 4 * kKiB / sizeof(Index);
  constexpr size_t kLongRun = 64;
  alignas(64) std::array<Index, kBlock + 2 * kLanes<Index>> indices;
  const Table table(numbers);
  while (count > 0) {
    size_t step = std::min(count, kBlock);
    if (reader.Repeats() >= kLongRun) {
      const RunReader::Run run = reader.Next(count);
      step = run.count;
      const auto value =
          hn::Set(Tag<Number>(), CheckedValueAt<Number>(numbers, run.repeated_value));
      for (size_t i = 0; i < step; i += kLanes<Number>) {
        StoreUpTo(value, out + i * sizeof(Number), (step - i) * sizeof(Number));
      }
    } else {
      UnpackChecked(reader, numbers.count, step, indices.data(), indices.size());
      table.Write(indices.data(), step, out);
    }
    out += step * sizeof(Number);
    count -= step;
  }
}

template <typename Number>
void GatherAs(RunReader& reader, size_t count, const NumberTable& table, std::byte* out) {
  if (count < 8) {  // too few to pay for setting up vectors
    for (; count > 0; --count, out += sizeof(Number)) {
      const RunReader::Run run = reader.Next(1);
      const uint32_t index = run.packed == nullptr ? run.repeated_value
                                                   : PackedValue(run.packed, reader.end(),
                                                                 reader.bit_width(), run.phase);
      StoreUnaligned(CheckedValueAt<Number>(table, index), out);
    }
    return;
  }
  // Only AVX-512 shuffles two vectors in one instruction.
  constexpr size_t kVectors = kVectorBytes == 64 ? 4 : 2;
  if (reader.bit_width() <= 8 && table.count <= kVectors * kLanes<Number>) {
    return GatherFrom<Number, RegisterTable<Number, kVectors>>(reader, count, table, out);
  }
  GatherFrom<Number, MemoryTable<Number>>(reader, count, table, out);
}

inline void Gather(RunReader& indices, size_t count, const NumberTable& table, std::byte* out) {
  WithUnsigned(table.width, [&](auto zero) HWY_ATTR {
    return GatherAs<decltype(zero)>(indices, count, table, out);
  });
}

}  // namespace pqfeed::HWY_NAMESPACE
