#include "loader/permutation.h"

#include <bit>
#include <numeric>
#include <utility>

namespace pqfeed {
namespace {

constexpr uint64_t kLargestTable = 1024;

constexpr uint64_t Mask(int bits) { return (uint64_t{1} << bits) - 1; }

}  // namespace

Permutation::Permutation(uint64_t size, uint64_t key) : size_(size) {
  if (size <= kLargestTable) {
    table_.resize(size);
    std::iota(table_.begin(), table_.end(), uint16_t{0});
    for (uint64_t left = size; left > 1; --left) {
      key = MixBits(key);
      std::swap(table_[left - 1], table_[key % left]);
    }
    return;
  }
  const auto bits = static_cast<int>(std::bit_width(size - 1));
  low_bits_ = bits / 2;
  high_bits_ = bits - low_bits_;
  for (uint64_t& round_key : round_keys_) {
    round_key = key = MixBits(key);
  }
}

uint64_t Permutation::operator[](uint64_t position) const {
  if (size_ <= kLargestTable) {
    return table_[position];
  }
  // The network permutes up to twice as many values: follow the cycle until it is back in range.
  do {
    position = Encrypt(position);
  } while (position >= size_);
  return position;
}

uint64_t Permutation::Encrypt(uint64_t value) const {
  uint64_t low = value & Mask(low_bits_);
  uint64_t high = value >> low_bits_;
  for (size_t round = 0; round < round_keys_.size(); round += 2) {
    high ^= MixBits(low ^ round_keys_[round]) & Mask(high_bits_);
    low ^= MixBits(high ^ round_keys_[round + 1]) & Mask(low_bits_);
  }
  return high << low_bits_ | low;
}

}  // namespace pqfeed
