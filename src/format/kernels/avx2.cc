#if defined(__x86_64__)

#include <array>
#include <bit>

#include "base/units.h"
#include "format/kernels/intrinsics.h"
#include "format/kernels/kernel_set.h"

#define PQFEED_AVX2 gnu::target("avx2,bmi2,popcnt")

/// These avoid the gather instructions, which are slow on most processors that stop at AVX2.
namespace pqfeed {
namespace avx2 {
namespace {

struct Layout {
  std::array<uint8_t, 32> bytes;
  std::array<uint32_t, 8> shifts;
};

/// For each width, where the eight values of a group lie. The upper four are relative to the byte
/// in which the fifth begins, since a shuffle cannot cross the halves of a register.
constexpr auto kLayouts = [] {
  std::array<Layout, kWidestLaneBits + 1> table{};
  for (size_t width = 0; width < table.size(); ++width) {
    for (size_t lane = 0; lane < 8; ++lane) {
      const size_t bit = lane * width - (lane < 4 ? 0 : width / 2 * 8);
      table[width].shifts[lane] = bit % 8;
      for (size_t byte = 0; byte < 4; ++byte) {
        table[width].bytes[lane * 4 + byte] = static_cast<uint8_t>(bit / 8 + byte);
      }
    }
  }
  return table;
}();

[[PQFEED_AVX2]] inline __m256i Load(const void* source) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(source));
}

[[PQFEED_AVX2]] inline void Store(void* out, __m256i vector) {
  _mm256_storeu_si256(static_cast<__m256i*>(out), vector);
}

class GroupUnpacker {
 public:
  [[PQFEED_AVX2]] GroupUnpacker(uint32_t bits, const std::byte* end)
      : bytes_(Load(kLayouts[bits].bytes.data())),
        shifts_(Load(kLayouts[bits].shifts.data())),
        mask_(_mm256_set1_epi32(static_cast<int>((1U << bits) - 1))),
        half_(bits / 2),
        end_(end) {}

  /// Whether the loads for this group stay inside the input.
  bool Reaches(const std::byte* group) const { return end_ - group >= half_ + 16; }

  [[PQFEED_AVX2]] __m256i operator()(const std::byte* group) const {
    const __m256i raw = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(group + half_),
                                            reinterpret_cast<const __m128i*>(group));
    return _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(raw, bytes_), shifts_), mask_);
  }

 private:
  __m256i bytes_, shifts_, mask_;
  ptrdiff_t half_;
  const std::byte* end_;
};

[[PQFEED_AVX2]] void Unpack(Bytes packed, uint32_t bit_width, size_t count, uint32_t* out) {
  const std::byte* group = packed.data();
  const std::byte* const end = group + packed.size();
  const GroupUnpacker unpack(bit_width, end);
  for (; count >= 8 && unpack.Reaches(group); count -= 8, group += bit_width, out += 8) {
    Store(out, unpack(group));
  }
  kPortableKernels.unpack({group, end}, bit_width, count, out);
}

/// Levels of one bit, which mark the nulls of a flat column, come in runs of a few dozen. While
/// there is room, each is written in whole registers, and the next overwrites the excess.
[[PQFEED_AVX2]] void UnpackLevels(Bytes runs, int bit_width, std::span<uint8_t> out) {
  if (bit_width != 1) {
    return kPortableKernels.unpack_levels(runs, bit_width, out);
  }
  const __m256i spread = _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202,  //
                                            0x0303030303030303);
  const __m256i bits = _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
  RunReader reader(runs, 1);
  while (!out.empty()) {
    const RunReader::Run run = reader.Next(out.size());
    size_t i = 0;
    if (run.packed == nullptr) {
      for (; i < run.count && i + 32 <= out.size(); i += 32) {
        Store(&out[i], _mm256_set1_epi8(static_cast<char>(run.repeated_value)));
      }
    } else {
      for (; i < run.count && i + 32 <= out.size() && reader.end() - (run.packed + i / 8) >= 4;
           i += 32) {
        const __m256i word = _mm256_set1_epi32(LoadUnaligned<int32_t>(run.packed + i / 8));
        Store(&out[i], _mm256_min_epu8(_mm256_and_si256(_mm256_shuffle_epi8(word, spread), bits),
                                       _mm256_set1_epi8(1)));
      }
    }
    for (; i < run.count; ++i) {
      out[i] = static_cast<uint8_t>(
          run.packed == nullptr ? run.repeated_value : PackedValue(run.packed, reader.end(), 1, i));
    }
    out = out.subspan(run.count);
  }
}

/// Writes the table's values for groups of eight packed indices.
template <typename Number>
class GroupGatherer {
 public:
  /// Indices are unpacked this many groups ahead of their use, so that many look-ups overlap.
  static constexpr size_t kMostGroups = 64;

  [[PQFEED_AVX2]] GroupGatherer(const RunReader& reader, const NumberTable& table)
      : unpack_(reader.bit_width(), reader.end()), bits_(reader.bit_width()), table_(table) {}

  /// Returns how many groups it wrote. It stops early near the input's end, and near an index that
  /// is past the table's.
  [[PQFEED_AVX2]] size_t Write(const std::byte* packed, size_t groups, std::byte* out) const {
    groups = std::min(groups, kMostGroups);
    while (groups > 0 && !unpack_.Reaches(packed + (groups - 1) * bits_)) {
      --groups;
    }
    // Writers number values as they first meet them, so where few repeat, this is the rule.
    if (groups > 1 &&
        (AreConsecutive(unpack_(packed)) || AreConsecutive(unpack_(packed + bits_)))) {
      return WriteMostlyConsecutive(packed, groups, out);
    }
    return WriteScattered(packed, groups, out);
  }

 private:
  static constexpr size_t kGroupBytes = 8 * sizeof(Number);

  [[PQFEED_AVX2]] static bool AreConsecutive(__m256i indices) {
    const __m256i consecutive =
        _mm256_add_epi32(_mm256_broadcastd_epi32(_mm256_castsi256_si128(indices)),
                         _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return _mm256_movemask_epi8(_mm256_cmpeq_epi32(indices, consecutive)) == -1;
  }

  [[PQFEED_AVX2]] static bool AreBelow(__m256i indices, uint32_t count) {
    const __m256i limit = _mm256_set1_epi32(static_cast<int>(count));
    return _mm256_movemask_epi8(_mm256_cmpgt_epi32(limit, indices)) == -1;
  }

  /// The values for two indices, in each pair of lanes. Look-ups wait for the cache, and the fewer
  /// loads and stores each takes, the more of them the processor holds at once.
  [[PQFEED_AVX2]] static __m256i LookUpPair(const uint32_t* indices, const std::byte* values) {
    const auto pair = LoadUnaligned<uint64_t>(reinterpret_cast<const std::byte*>(indices));
    const auto first = LoadUnaligned<Number>(values + (pair & UINT32_MAX) * sizeof(Number));
    const auto second = LoadUnaligned<Number>(values + (pair >> 32) * sizeof(Number));
    if constexpr (sizeof(Number) == 8) {
      return _mm256_blend_epi32(_mm256_set1_epi64x(first), _mm256_set1_epi64x(second), 0xcc);
    } else {
      return _mm256_blend_epi32(_mm256_set1_epi32(first), _mm256_set1_epi32(second), 0xaa);
    }
  }

  [[PQFEED_AVX2]] [[gnu::always_inline]] static void LookUpGroup(const uint32_t* indices,
                                                                 const std::byte* values,
                                                                 std::byte* out) {
    if constexpr (sizeof(Number) < 4) {
#pragma GCC unroll 8
      for (size_t lane = 0; lane < 8; ++lane) {
        auto value = LoadUnaligned<Number>(values + size_t{indices[lane]} * sizeof(Number));
        asm("" : "+r"(value));  // putting a vector together would be slower than eight stores
        StoreUnaligned(value, out + lane * sizeof(Number));
      }
    } else {
      constexpr int kSecondPair = sizeof(Number) == 8 ? 0xf0 : 0xcc;
      const __m256i low = _mm256_blend_epi32(LookUpPair(indices, values),
                                             LookUpPair(indices + 2, values), kSecondPair);
      const __m256i high = _mm256_blend_epi32(LookUpPair(indices + 4, values),
                                              LookUpPair(indices + 6, values), kSecondPair);
      if constexpr (sizeof(Number) == 8) {
        Store(out, low);
        Store(out + sizeof low, high);
      } else {
        Store(out, _mm256_blend_epi32(low, high, 0xf0));
      }
    }
  }

  [[PQFEED_AVX2]] size_t WriteMostlyConsecutive(const std::byte* packed, size_t groups,
                                                std::byte* out) const {
    // Copies, which stores through `out` cannot change, stay in registers.
    const auto [unpack, bits, table] = *this;
    for (size_t group = 0; group < groups; ++group, packed += bits, out += kGroupBytes) {
      PrefetchAhead(packed);
      PrefetchAhead(out);
      const __m256i indices = unpack(packed);
      const size_t first = static_cast<uint32_t>(_mm256_cvtsi256_si32(indices));
      if (AreConsecutive(indices) && first + 8 <= table.count) [[likely]] {
        PrefetchTable(table.values + first * sizeof(Number));
        std::memcpy(out, table.values + first * sizeof(Number), kGroupBytes);
      } else if (AreBelow(indices, table.count)) {
        std::array<uint32_t, 8> lanes;
        Store(lanes.data(), indices);
        LookUpGroup(lanes.data(), table.values, out);
      } else {
        return group;
      }
    }
    return groups;
  }

  [[PQFEED_AVX2]] size_t WriteScattered(const std::byte* packed, size_t groups,
                                        std::byte* out) const {
    const auto [unpack, bits, table] = *this;
    alignas(32) std::array<uint32_t, 8 * kMostGroups> indices;
    __m256i highest = _mm256_setzero_si256();
    for (size_t group = 0; group < groups; ++group, packed += bits) {
      PrefetchAhead(packed);
      const __m256i lanes = unpack(packed);
      highest = _mm256_max_epu32(highest, lanes);
      Store(&indices[8 * group], lanes);
    }
    if (!AreBelow(highest, table.count)) {
      return 0;
    }
    // A prefetch does not hold up the instructions behind it, so more misses overlap than with
    // loads alone. For a table that stays in the second-level cache it is only more work.
    if (table.count * sizeof(Number) > 256 * kKiB) {
      for (size_t group = 0; group < groups; ++group) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < 8; ++lane) {
          __builtin_prefetch(table.values + size_t{indices[8 * group + lane]} * sizeof(Number));
        }
      }
    }
    for (size_t group = 0; group < groups; ++group, out += kGroupBytes) {
      PrefetchAhead(out);
      LookUpGroup(&indices[8 * group], table.values, out);
    }
    return groups;
  }

  GroupUnpacker unpack_;
  size_t bits_;
  NumberTable table_;
};

template <typename Number>
[[PQFEED_AVX2]] void GatherAs(RunReader& indices, size_t count, const NumberTable table,
                              std::byte* out) {
  RunReader reader = indices;
  const uint32_t bits = reader.bit_width();
  const GroupGatherer<Number> gatherer(reader, table);
  while (count > 0) {
    const RunReader::Run run = reader.Next(count);
    count -= run.count;
    size_t i = 0;
    if (run.packed == nullptr) {
      for (const auto value = LookUp<Number>(table, run.repeated_value); i < run.count; ++i) {
        StoreUnaligned(value, out + i * sizeof(Number));
      }
    } else {
      for (size_t groups = 1; groups > 0 && i + 8 <= run.count; i += 8 * groups) {
        groups = gatherer.Write(run.packed + i / 8 * bits, (run.count - i) / 8,
                                out + i * sizeof(Number));
      }
      for (; i < run.count; ++i) {  // this names an index that is past the table's end
        StoreUnaligned(LookUp<Number>(table, PackedValue(run.packed, reader.end(), bits, i)),
                       out + i * sizeof(Number));
      }
    }
    out += run.count * sizeof(Number);
  }
  indices = reader;
}

void Gather(RunReader& indices, size_t count, const NumberTable& table, std::byte* out) {
  WithUnsigned(table.width,
               [&]<typename Number>(Number) { GatherAs<Number>(indices, count, table, out); });
}

/// Sixteen values, cut down to `mask`, in 16-bit lanes. The halves of the two loads alternate.
[[PQFEED_AVX2]] inline __m256i PackWords(const std::byte* values, int mask) {
  const __m256i low = _mm256_set1_epi32(mask);
  return _mm256_packus_epi32(_mm256_and_si256(Load(values), low),
                             _mm256_and_si256(Load(values + 32), low));
}

[[PQFEED_AVX2]] void Narrow(const std::byte* values, size_t count, size_t width, std::byte* out) {
  for (const size_t step = 32 / width; count >= step;
       count -= step, values += 4 * step, out += 32) {
    if (width == 1) {
      const __m256i bytes =
          _mm256_packus_epi16(PackWords(values, 0xff), PackWords(values + 64, 0xff));
      Store(out, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    } else {
      Store(out, _mm256_permute4x64_epi64(PackWords(values, 0xffff), 0b11'01'10'00));
    }
  }
  kPortableKernels.narrow(values, count, width, out);
}

/// `Flags` holds the bytes of `valid` for one register of values.
template <typename Number, typename Flags>
[[PQFEED_AVX2]] void ExpandAs(std::byte* values, std::span<const uint8_t> valid, size_t present,
                              const std::byte* fill) {
  const __m256i filler = sizeof(Number) == 4 ? _mm256_set1_epi32(LoadUnaligned<int32_t>(fill))
                                             : _mm256_set1_epi64x(LoadUnaligned<int64_t>(fill));
  size_t end = valid.size();
  while (end >= sizeof(Flags) && end > present) {
    end -= sizeof(Flags);
    const auto flags = LoadUnaligned<Flags>(reinterpret_cast<const std::byte*>(&valid[end]));
    present -= static_cast<size_t>(std::popcount(flags));
    // The product's bytes count the flags before them, which is where each value comes from.
    const __m128i before = _mm_cvtsi64_si128(static_cast<int64_t>(flags * 0x0101010101010100ULL));
    const __m128i set = _mm_cvtsi64_si128(static_cast<int64_t>(flags * 0xffULL));
    __m256i sources;
    __m256i keep;
    if constexpr (sizeof(Number) == 4) {
      sources = _mm256_cvtepu8_epi32(before);
      keep = _mm256_cvtepi8_epi32(set);
    } else {
      const __m256i twice = _mm256_cvtepu8_epi32(_mm_unpacklo_epi8(before, before));
      sources = _mm256_add_epi32(_mm256_add_epi32(twice, twice), _mm256_set1_epi64x(1LL << 32));
      keep = _mm256_cvtepi8_epi64(set);
    }
    const __m256i moved =
        _mm256_permutevar8x32_epi32(Load(values + present * sizeof(Number)), sources);
    Store(values + end * sizeof(Number), _mm256_blendv_epi8(filler, moved, keep));
  }
  kPortableKernels.expand_nulls(values, sizeof(Number), valid.first(end), present, fill);
}

void ExpandNulls(std::byte* values, size_t width, std::span<const uint8_t> valid, size_t present,
                 const std::byte* fill) {
  if (width == 4) {
    ExpandAs<uint32_t, uint64_t>(values, valid, present, fill);
  } else if (width == 8) {
    ExpandAs<uint64_t, uint32_t>(values, valid, present, fill);
  } else {
    kPortableKernels.expand_nulls(values, width, valid, present, fill);
  }
}

[[PQFEED_AVX2]] size_t CountOnes(std::span<const uint8_t> bytes) {
  size_t ones = 0;
  for (; bytes.size() >= 32; bytes = bytes.subspan(32)) {
    const __m256i equal = _mm256_cmpeq_epi8(Load(bytes.data()), _mm256_set1_epi8(1));
    ones += static_cast<size_t>(std::popcount(static_cast<uint32_t>(_mm256_movemask_epi8(equal))));
  }
  return ones + kPortableKernels.count_ones(bytes);
}

}  // namespace
}  // namespace avx2

const KernelSet kAvx2Kernels = {avx2::Unpack, avx2::UnpackLevels, avx2::Gather,
                                avx2::Narrow, avx2::ExpandNulls,  avx2::CountOnes};

}  // namespace pqfeed

#endif
