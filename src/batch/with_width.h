#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

namespace pqfeed {

template <typename Width>
constexpr bool kIsConstant = !std::is_integral_v<Width>;

/// Calls `work(width)`, with a constant for the usual widths, so that copying a value is one move.
template <typename Work>
void WithWidth(size_t width, const Work& work) {
  switch (width) {
    case 1:
      return work(std::integral_constant<size_t, 1>{});
    case 2:
      return work(std::integral_constant<size_t, 2>{});
    case 4:
      return work(std::integral_constant<size_t, 4>{});
    case 8:
      return work(std::integral_constant<size_t, 8>{});
    default:
      return work(width);
  }
}

}  // namespace pqfeed
