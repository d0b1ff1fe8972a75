#include "write/values.h"

#include <cstring>
#include <string_view>

namespace pqfeed {
namespace {

constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

/// SplitMix64's output function.
uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// Random bits from a counter for the price of one multiplication, its two halves folded together.
uint64_t Fold(uint64_t counter) {
  const __uint128_t product = static_cast<__uint128_t>(counter) * (counter ^ 0xE7037ED1A0B428DB);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

/// Eight random bytes at a time, each passed through `shape`.
template <typename Shape>
void FillWith(uint64_t key, std::span<std::byte> out, Shape shape) {
  size_t at = 0;
  for (; at + sizeof(uint64_t) <= out.size(); at += sizeof(uint64_t)) {
    const uint64_t word = shape(Fold(key += kGoldenRatio));
    std::memcpy(out.data() + at, &word, sizeof word);
  }
  const uint64_t word = shape(Fold(key + kGoldenRatio));
  std::memcpy(out.data() + at, &word, out.size() - at);
}

/// Clears the exponent's lowest bit where all are set, which would mean infinity or NaN.
template <uint64_t kExponent>
uint64_t Finite(uint64_t bits) {
  return bits ^ (uint64_t{(bits & kExponent) == kExponent} * (kExponent & -kExponent));
}

/// One of 2^24 floats, which is how many a uniform draw in [0, 1) gives DLIO. That number decides
/// how large the dictionary grows and so where pages break. Ours are scattered over all 32 bits, so
/// that no codec gains from it.
uint64_t Float32(uint64_t random, uint64_t salt) {
  const uint64_t spread = ((random & 0xFFFFFF) + salt) * kGoldenRatio;
  return Finite<0x7F800000>(spread >> 32);
}

uint64_t FourFloat16s(uint64_t random) {
  uint64_t word = 0;
  for (int shift = 0; shift < 64; shift += 16) {
    word |= Finite<0x7C00>((random >> shift) & 0xFFFF) << shift;
  }
  return word;
}

uint64_t EightLetters(uint64_t random) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  uint64_t word = 0;
  for (int shift = 0; shift < 64; shift += 8) {
    word |= static_cast<uint64_t>(kLetters[(random >> shift) % kLetters.size()]) << shift;
  }
  return word;
}

}  // namespace

uint64_t DeriveKey(uint64_t key, uint64_t part) { return Mix(Mix(key + kGoldenRatio) + part); }

void FillRow(DType dtype, uint64_t column_key, uint64_t row, std::span<std::byte> out) {
  const uint64_t key = DeriveKey(column_key, row);
  switch (dtype) {
    case DType::kBool:
      return FillWith(key, out, [](uint64_t random) { return random & 0x0101010101010101; });
    case DType::kFloat16:
      return FillWith(key, out, FourFloat16s);
    case DType::kFloat32:
      return FillWith(key, out, [column_key](uint64_t random) {
        return Float32(random, column_key) | (Float32(random >> 32, column_key) << 32);
      });
    case DType::kFloat64:
      return FillWith(key, out, Finite<0x7FF0000000000000>);
    case DType::kString:
      return FillWith(key, out, EightLetters);
    default:
      return FillWith(key, out, [](uint64_t random) { return random; });
  }
}

}  // namespace pqfeed
