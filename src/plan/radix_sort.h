#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

namespace pqfeed {

/// A stable sort by `key(item)`. Comparing shuffled keys would mispredict every other branch.
template <typename Item, typename Key>
void RadixSort(std::vector<Item>& items, const Key& key) {
  constexpr int kBits = 10;
  constexpr size_t kDigits = size_t{1} << kBits;
  if (items.size() < kDigits / 4) {
    std::ranges::stable_sort(items, {}, key);
    return;
  }
  std::vector<Item> sorted(items.size());
  const uint64_t highest = key(std::ranges::max(items, {}, key));
  for (int shift = 0; shift < 64 && highest >> shift > 0; shift += kBits) {
    std::array<size_t, kDigits> starts{};
    for (const Item& item : items) {
      ++starts[(key(item) >> shift) % kDigits];
    }
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Item& item : items) {
      sorted[starts[(key(item) >> shift) % kDigits]++] = item;
    }
    items.swap(sorted);
  }
}

}  // namespace pqfeed
