#if defined(__x86_64__)

#include <array>
#include <bit>

#include "format/kernels/intrinsics.h"
#include "format/kernels/kernel_set.h"

#define PQFEED_AVX512 gnu::target("avx512f,avx512bw,avx512vl,avx512vbmi,avx512vbmi2,bmi2,popcnt")

/// Masked loads and stores take the ends of runs, so there are no scalar tails.
namespace pqfeed {
namespace avx512 {
namespace {

/// For each lane of a register, the packed bytes that it takes and how far they are shifted.
struct alignas(64) Layout {
  std::array<uint8_t, 64> bytes;
  std::array<uint8_t, 64> shifts;
};

constexpr auto kWordLayouts = [] {
  std::array<Layout, kWidestLaneBits + 1> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (size_t i = 0; i < 64; ++i) {
      table[bits].bytes[i] = static_cast<uint8_t>(i / 4 * bits / 8 + i % 4);
      table[bits].shifts[i] = static_cast<uint8_t>(i % 4 == 0 ? i / 4 * bits % 8 : 0);
    }
  }
  return table;
}();

/// Each 64-bit lane takes a group of eight.
constexpr auto kByteLayouts = [] {
  std::array<Layout, 9> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (size_t i = 0; i < 64; ++i) {
      table[bits].bytes[i] = static_cast<uint8_t>(i / 8 * bits + i % 8);
      table[bits].shifts[i] = static_cast<uint8_t>(i % 8 * bits);
    }
  }
  return table;
}();

/// A mask of the first `count` (at most 255) lanes.
[[PQFEED_AVX512]] inline uint64_t First(size_t count) {
  return _bzhi_u64(~uint64_t{0}, static_cast<unsigned>(count));
}

[[PQFEED_AVX512]] inline __m512i LoadBytes(const void* source, size_t bytes) {
  return _mm512_maskz_loadu_epi8(First(bytes), source);
}

[[PQFEED_AVX512]] inline void StoreBytes(void* out, size_t bytes, __m512i vector) {
  _mm512_mask_storeu_epi8(out, First(bytes), vector);
}

template <typename Number>
[[PQFEED_AVX512]] inline __m512i Broadcast(Number value) {
  if constexpr (sizeof(Number) == 1) {
    return _mm512_set1_epi8(static_cast<char>(value));
  } else if constexpr (sizeof(Number) == 2) {
    return _mm512_set1_epi16(static_cast<int16_t>(value));
  } else if constexpr (sizeof(Number) == 4) {
    return _mm512_set1_epi32(static_cast<int32_t>(value));
  } else {
    return _mm512_set1_epi64(static_cast<int64_t>(value));
  }
}

[[PQFEED_AVX512]] inline void Fill(std::byte* out, size_t bytes, __m512i vector) {
  for (; bytes > 64; bytes -= 64, out += 64) {
    _mm512_storeu_si512(out, vector);
  }
  StoreBytes(out, bytes, vector);
}

/// Unpacks to lanes of `Lane`, which is uint8_t or uint32_t.
template <typename Lane>
class Unpacker {
 public:
  static constexpr size_t kLanes = 64 / sizeof(Lane);

  [[PQFEED_AVX512]] explicit Unpacker(uint32_t bits) : bits_(bits) {
    const Layout& layout = sizeof(Lane) == 1 ? kByteLayouts[bits] : kWordLayouts[bits];
    bytes_ = _mm512_load_si512(layout.bytes.data());
    shifts_ = _mm512_load_si512(layout.shifts.data());
    mask_ = Broadcast(static_cast<Lane>((1U << bits) - 1));
  }

  /// Bytes that a full register of values takes.
  size_t stride() const { return kLanes / 8 * bits_; }

  /// Lanes past `count` hold anything.
  [[PQFEED_AVX512]] __m512i operator()(const std::byte* packed, size_t count) const {
    const __m512i raw = _mm512_permutexvar_epi8(bytes_, LoadBytes(packed, (count * bits_ + 7) / 8));
    return _mm512_and_si512(mask_, sizeof(Lane) == 1 ? _mm512_multishift_epi64_epi8(shifts_, raw)
                                                     : _mm512_srlv_epi32(raw, shifts_));
  }

 private:
  __m512i bytes_;
  __m512i shifts_;
  __m512i mask_;
  size_t bits_;
};

[[PQFEED_AVX512]] void Unpack(Bytes packed, uint32_t bit_width, size_t count, uint32_t* out) {
  const Unpacker<uint32_t> unpack(bit_width);
  const std::byte* source = packed.data();
  for (; count > 16; count -= 16, source += unpack.stride(), out += 16) {
    _mm512_storeu_si512(out, unpack(source, 16));
  }
  StoreBytes(out, count * 4, unpack(source, count));
}

/// The loop over runs that levels and all dictionaries share. `Writer` turns indices into values.
template <typename Lane, typename Number, typename Writer>
[[PQFEED_AVX512]] void DecodeRuns(RunReader& runs, size_t count, const NumberTable& table,
                                  std::byte* out) {
  constexpr size_t kLanes = Unpacker<Lane>::kLanes;
  // A copy, which stores through `out` cannot change, stays in registers.
  RunReader reader = runs;
  const Unpacker<Lane> unpack(reader.bit_width());
  const Writer writer(table);
  while (count > 0) {
    const RunReader::Run run = reader.Next(count);
    count -= run.count;
    size_t left = run.count;
    if (run.packed == nullptr) {
      Fill(out, left * sizeof(Number), Broadcast(writer.One(run.repeated_value)));
    } else {
      const std::byte* source = run.packed;
      for (; left > kLanes; left -= kLanes) {
        PrefetchAhead(source);
        PrefetchAhead(out);
        if constexpr (sizeof(Number) == 8) {
          PrefetchAhead(out + 64);
        }
        writer.Write(unpack(source, kLanes), kLanes, out);
        source += unpack.stride();
        out += kLanes * sizeof(Number);
      }
      writer.Write(unpack(source, left), left, out);
    }
    out += left * sizeof(Number);
  }
  runs = reader;
}

struct LevelWriter {
  explicit LevelWriter(const NumberTable& /*table*/) {}
  static uint8_t One(uint32_t level) { return static_cast<uint8_t>(level); }
  [[PQFEED_AVX512]] static void Write(__m512i levels, size_t count, std::byte* out) {
    StoreBytes(out, count, levels);
  }
};

void UnpackLevels(Bytes runs, int bit_width, std::span<uint8_t> out) {
  RunReader reader(runs, bit_width);
  DecodeRuns<uint8_t, uint8_t, LevelWriter>(reader, out.size(), {},
                                            reinterpret_cast<std::byte*>(out.data()));
}

template <typename Lane, typename Number>
class TableWriter {
 public:
  [[PQFEED_AVX512]] explicit TableWriter(const NumberTable& table)
      : last_(Broadcast(static_cast<Lane>(table.count - 1))), table_(table) {}

  Number One(uint32_t index) const { return LookUp<Number>(table_, index); }

 protected:
  [[PQFEED_AVX512]] void Check(__m512i indices, size_t count) const {
    const uint64_t past =
        sizeof(Lane) == 1
            ? _mm512_mask_cmpgt_epu8_mask(First(count), indices, last_)
            : _mm512_mask_cmpgt_epu32_mask(static_cast<__mmask16>(First(count)), indices, last_);
    if (past != 0) [[unlikely]] {
      std::array<Lane, 64 / sizeof(Lane)> lanes;
      _mm512_storeu_si512(lanes.data(), indices);
      FailIndex(lanes[std::countr_zero(past)], table_.count);
    }
  }

  /// The table's `part`-th 64 bytes, with zeros past its end.
  [[PQFEED_AVX512]] __m512i Part(size_t part) const {
    const size_t bytes = table_.count * sizeof(Number);
    const size_t start = std::min(bytes, part * 64);
    return LoadBytes(table_.values + start, std::min<size_t>(bytes - start, 64));
  }

  __m512i last_;
  NumberTable table_;
};

/// Up to 256 values of one byte, in four registers.
class ByteTableWriter : public TableWriter<uint8_t, uint8_t> {
 public:
  [[PQFEED_AVX512]] explicit ByteTableWriter(const NumberTable& table)
      : TableWriter(table), first_(Part(0)), second_(Part(1)), third_(Part(2)), fourth_(Part(3)) {}

  [[PQFEED_AVX512]] void Write(__m512i indices, size_t count, std::byte* out) const {
    Check(indices, count);
    StoreBytes(out, count,
               _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices),
                                      _mm512_permutex2var_epi8(first_, indices, second_),
                                      _mm512_permutex2var_epi8(third_, indices, fourth_)));
  }

 private:
  __m512i first_, second_, third_, fourth_;
};

/// Up to 128 bytes of wider values, in two registers.
template <typename Number>
class SmallTableWriter : public TableWriter<uint32_t, Number> {
 public:
  [[PQFEED_AVX512]] explicit SmallTableWriter(const NumberTable& table)
      : TableWriter<uint32_t, Number>(table), low_(this->Part(0)), high_(this->Part(1)) {}

  [[PQFEED_AVX512]] void Write(__m512i indices, size_t count, std::byte* out) const {
    this->Check(indices, count);
    if constexpr (sizeof(Number) == 2) {
      const __m512i lanes = _mm512_castsi256_si512(_mm512_cvtepi32_epi16(indices));
      StoreBytes(out, count * 2, _mm512_permutex2var_epi16(low_, lanes, high_));
    } else if constexpr (sizeof(Number) == 4) {
      StoreBytes(out, count * 4, _mm512_permutex2var_epi32(low_, indices, high_));
    } else {
      WriteEight(_mm512_castsi512_si256(indices), count, out);
      if (count > 8) {
        WriteEight(_mm512_extracti64x4_epi64(indices, 1), count - 8, out + 64);
      }
    }
  }

 private:
  [[PQFEED_AVX512]] void WriteEight(__m256i indices, size_t count, std::byte* out) const {
    StoreBytes(out, count * 8,
               _mm512_permutex2var_epi64(low_, _mm512_cvtepu32_epi64(indices), high_));
  }

  __m512i low_, high_;
};

/// Only tables that fit in registers gain here. For the others, the gather instructions are
/// slower than plain loads on AMD's processors.
void Gather(RunReader& indices, size_t count, const NumberTable& table, std::byte* out) {
  WithUnsigned(table.width, [&]<typename Number>(Number) {
    if constexpr (sizeof(Number) == 1) {
      if (table.count <= 256 && indices.bit_width() <= 8) {
        return DecodeRuns<uint8_t, Number, ByteTableWriter>(indices, count, table, out);
      }
    } else if (table.count * sizeof(Number) <= 128) {
      return DecodeRuns<uint32_t, Number, SmallTableWriter<Number>>(indices, count, table, out);
    }
    kAvx2Kernels.gather(indices, count, table, out);
  });
}

[[PQFEED_AVX512]] void Narrow(const std::byte* values, size_t count, size_t width, std::byte* out) {
  for (size_t i = 0; i < count; i += 16) {
    const auto lanes = static_cast<__mmask16>(First(std::min<size_t>(count - i, 16)));
    const __m512i wide = _mm512_maskz_loadu_epi32(lanes, values + i * 4);
    if (width == 1) {
      _mm_mask_storeu_epi8(out + i, lanes, _mm512_cvtepi32_epi8(wide));
    } else {
      _mm256_mask_storeu_epi16(out + i * 2, lanes, _mm512_cvtepi32_epi16(wide));
    }
  }
}

template <typename Number>
[[PQFEED_AVX512]] void ExpandAs(std::byte* values, std::span<const uint8_t> valid, size_t present,
                                Number fill) {
  constexpr size_t kLanes = 64 / sizeof(Number);
  const __m512i filler = Broadcast(fill);
  for (size_t end = valid.size(); end > present;) {
    const size_t count = std::min(end, kLanes);
    end -= count;
    const __m512i flags = LoadBytes(&valid[end], count);
    const uint64_t mask = _mm512_test_epi8_mask(flags, flags);
    present -= static_cast<size_t>(std::popcount(mask));
    __m512i vector = LoadBytes(values + present * sizeof(Number), count * sizeof(Number));
    if constexpr (sizeof(Number) == 1) {
      vector = _mm512_mask_expand_epi8(filler, mask, vector);
    } else if constexpr (sizeof(Number) == 2) {
      vector = _mm512_mask_expand_epi16(filler, static_cast<__mmask32>(mask), vector);
    } else if constexpr (sizeof(Number) == 4) {
      vector = _mm512_mask_expand_epi32(filler, static_cast<__mmask16>(mask), vector);
    } else {
      vector = _mm512_mask_expand_epi64(filler, static_cast<__mmask8>(mask), vector);
    }
    StoreBytes(values + end * sizeof(Number), count * sizeof(Number), vector);
  }
}

void ExpandNulls(std::byte* values, size_t width, std::span<const uint8_t> valid, size_t present,
                 const std::byte* fill) {
  WithUnsigned(width, [&]<typename Number>(Number) {
    ExpandAs(values, valid, present, LoadUnaligned<Number>(fill));
  });
}

[[PQFEED_AVX512]] size_t CountOnes(std::span<const uint8_t> bytes) {
  size_t ones = 0;
  for (size_t i = 0; i < bytes.size(); i += 64) {
    const __m512i vector = LoadBytes(&bytes[i], std::min<size_t>(bytes.size() - i, 64));
    ones += static_cast<size_t>(std::popcount(_mm512_cmpeq_epi8_mask(vector, _mm512_set1_epi8(1))));
  }
  return ones;
}

}  // namespace
}  // namespace avx512

const KernelSet kAvx512Kernels = {avx512::Unpack, avx512::UnpackLevels, avx512::Gather,
                                  avx512::Narrow, avx512::ExpandNulls,  avx512::CountOnes};

}  // namespace pqfeed

#endif
