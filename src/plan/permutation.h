#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace pqfeed {

/// SplitMix64's output function: every bit of the result depends on every bit of `value`.
constexpr uint64_t MixBits(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

/// A random-looking permutation of [0, size) in at most 2 KiB, whatever the size. Immutable.
/// Saved loader states depend on its values, so they must never change.
class Permutation {
 public:
  Permutation() = default;
  Permutation(uint64_t size, uint64_t key);

  uint64_t operator[](uint64_t position) const;

 private:
  uint64_t Encrypt(uint64_t value) const;

  uint64_t size_ = 0;
  /// A Feistel network over few bits reaches only some permutations, so small sizes get a table.
  std::vector<uint16_t> table_;
  std::array<uint64_t, 6> round_keys_{};
  int low_bits_ = 0;
  int high_bits_ = 0;
};

/// A permutation of [0, size) that costs a few additions a value, for tables of about
/// 16 * sqrt(size) bytes. Immutable. Saved loader states depend on its values.
class TablePermutation {
 public:
  TablePermutation() = default;
  TablePermutation(uint32_t size, uint64_t key);

  /// The values at `first` and the positions after it.
  void Fill(uint32_t first, std::span<uint32_t> values) const;

 private:
  uint32_t Encrypt(uint32_t high, uint32_t low) const;

  uint32_t size_ = 0;
  /// A value is high * lows_ + low.
  uint32_t lows_ = 1;
  uint32_t highs_ = 1;
  /// The rounds of a Feistel network: what each low adds to the high, and each high to the low.
  std::vector<std::array<uint32_t, 2>> add_to_high_;
  std::vector<std::array<uint32_t, 2>> add_to_low_;
};

/// A random order of [0, size) in which every few neighbours are spread over the whole range, more
/// evenly than chance would have them. Saved loader states depend on its values.
std::vector<size_t> SpreadOrder(size_t size, uint64_t key);

}  // namespace pqfeed
