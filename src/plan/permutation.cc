#include "plan/permutation.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

namespace pqfeed {
namespace {

constexpr uint64_t kLargestTable = 1024;

constexpr uint64_t Mask(int bits) { return (uint64_t{1} << bits) - 1; }

/// Orders each half in this way, and then takes from them in turns. A coin decides which goes
/// first.
void Interleave(std::span<size_t> items, std::span<size_t> scratch, uint64_t key) {
  if (items.size() < 2) {
    return;
  }
  const size_t turns = items.size() / 2;
  const size_t middle = turns + (items.size() & MixBits(key) & 1);
  Interleave(items.first(middle), scratch, MixBits(key ^ 1));
  Interleave(items.subspan(middle), scratch, MixBits(key ^ 2));
  std::ranges::copy(items, scratch.begin());
  const size_t* halves[] = {scratch.data(), scratch.data() + middle};
  // The odd one out goes anywhere, or it would always be last.
  const size_t odd_turn = items.size() % 2 == 0 ? turns + 1 : MixBits(key ^ 3) % (turns + 1);
  size_t* out = items.data();
  for (size_t turn = 0; turn <= turns; ++turn) {
    if (turn == odd_turn) {
      *out++ = *halves[middle > turns ? 0 : 1]++;
    }
    if (turn < turns) {
      const size_t first = MixBits(key + 4 + turn) & 1;
      *out++ = *halves[first]++;
      *out++ = *halves[1 - first]++;
    }
  }
}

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

TablePermutation::TablePermutation(uint32_t size, uint64_t key) : size_(size) {
  while (uint64_t{lows_} * lows_ < size) {
    ++lows_;
  }
  highs_ = std::max<uint32_t>((size + lows_ - 1) / lows_, 1);
  const auto random_table = [&](uint32_t entries, uint32_t bound) {
    std::vector<std::array<uint32_t, 2>> table(entries);
    for (auto& rounds : table) {
      for (uint32_t& entry : rounds) {
        key = MixBits(key);
        entry = static_cast<uint32_t>(key % bound);
      }
    }
    return table;
  };
  add_to_high_ = random_table(lows_, highs_);
  add_to_low_ = random_table(highs_, lows_);
}

inline uint32_t TablePermutation::Encrypt(uint32_t high, uint32_t low) const {
  // Where the sum is in range the subtraction wraps round, so the minimum needs no branch.
  const auto reduce = [](uint32_t sum, uint32_t bound) { return std::min(sum, sum - bound); };
  for (size_t round = 0; round < 2; ++round) {
    high = reduce(high + add_to_high_[low][round], highs_);
    low = reduce(low + add_to_low_[high][round], lows_);
  }
  return high * lows_ + low;
}

void TablePermutation::Fill(uint32_t first, std::span<uint32_t> values) const {
  uint32_t high = first / lows_;
  uint32_t low = first % lows_;
  for (uint32_t& out : values) {
    uint32_t value = Encrypt(high, low);
    // The network permutes a few values too many: follow the cycle until it is back in range.
    while (value >= size_) {
      value = Encrypt(value / lows_, value % lows_);
    }
    out = value;
    if (++low == lows_) {
      low = 0;
      ++high;
    }
  }
}

std::vector<size_t> SpreadOrder(size_t size, uint64_t key) {
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), size_t{0});
  std::vector<size_t> halves(size);
  Interleave(order, halves, key);
  return order;
}

}  // namespace pqfeed
