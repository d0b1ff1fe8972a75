#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pqfeed {

/// The last of some items, sorted by `start`, that starts at or before `position`. The first must.
/// It has no branches, which random positions would mispredict.
template <typename Item, typename Start>
const Item* LastStartingBy(const std::vector<Item>& items, Start Item::* start, uint64_t position) {
  const Item* item = items.data();
  for (size_t size = items.size(); size > 1; size -= size / 2) {
    item += item[size / 2].*start <= position ? size / 2 : 0;
  }
  return item;
}

}  // namespace pqfeed
