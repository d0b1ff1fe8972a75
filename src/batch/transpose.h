#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// clang-format off
#include "format/highway_options.h"
#include <hwy/highway.h>
// clang-format on

namespace pqfeed {

/// A side of the square, which is one vector of the baseline instruction set.
constexpr size_t kSquareBytes = 16;

/// Transposes a square of values: vector i is loaded from `from(i)`, and the first `stores` vectors
/// of the result go to `to(i)`.
template <size_t kWidth, typename From, typename To>
[[gnu::always_inline]] inline void TransposeSquare(const From& from, const To& to, size_t stores) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr size_t kLanes = kSquareBytes / kWidth;
  const hn::Full128<uint8_t> bytes;
  const hn::Full128<hwy::UnsignedFromSize<kWidth>> values;
  std::array<hn::Vec<decltype(values)>, kLanes> now;
#pragma GCC unroll 16
  for (size_t i = 0; i < kLanes; ++i) {
    now[i] = hn::BitCast(values, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from(i))));
  }
#pragma GCC unroll 4
  for (size_t round = 1; round < kLanes; round *= 2) {
    const auto before = now;
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes / 2; ++i) {
      now[2 * i] = hn::InterleaveLower(values, before[i], before[i + kLanes / 2]);
      now[2 * i + 1] = hn::InterleaveUpper(values, before[i], before[i + kLanes / 2]);
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kLanes; ++i) {
    if (i < stores) {
      hn::StoreU(hn::BitCast(bytes, now[i]), bytes, reinterpret_cast<uint8_t*>(to(i)));
    }
  }
}

}  // namespace pqfeed
