#pragma once

#include <cstddef>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace pqfeed {

/// A side of the square, which is one vector.
constexpr size_t kSquareBytes = 16;

/// Transposes a square of values: vector i is loaded from `from(i)`, and the first `stores` vectors
/// of the result go to `to(i)`.
template <size_t kWidth, typename From, typename To>
[[gnu::always_inline]] inline void TransposeSquare(const From& from, const To& to, size_t stores) {
  constexpr size_t kLanes = kSquareBytes / kWidth;
#if defined(__SSE2__)
  __m128i now[kLanes];
#pragma GCC unroll 16
  for (size_t i = 0; i < kLanes; ++i) {
    now[i] = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from(i)));
  }
#pragma GCC unroll 4
  for (size_t round = 1; round < kLanes; round *= 2) {
    __m128i next[kLanes];
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes / 2; ++i) {
      const __m128i a = now[i];
      const __m128i b = now[i + kLanes / 2];
      if constexpr (kWidth == 1) {
        next[2 * i] = _mm_unpacklo_epi8(a, b);
        next[2 * i + 1] = _mm_unpackhi_epi8(a, b);
      } else if constexpr (kWidth == 2) {
        next[2 * i] = _mm_unpacklo_epi16(a, b);
        next[2 * i + 1] = _mm_unpackhi_epi16(a, b);
      } else if constexpr (kWidth == 4) {
        next[2 * i] = _mm_unpacklo_epi32(a, b);
        next[2 * i + 1] = _mm_unpackhi_epi32(a, b);
      } else {
        next[2 * i] = _mm_unpacklo_epi64(a, b);
        next[2 * i + 1] = _mm_unpackhi_epi64(a, b);
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kLanes; ++i) {
      now[i] = next[i];
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kLanes; ++i) {
    if (i < stores) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to(i)), now[i]);
    }
  }
#else
  for (size_t i = 0; i < stores; ++i) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      std::memcpy(to(i) + lane * kWidth, from(lane) + i * kWidth, kWidth);
    }
  }
#endif
}

}  // namespace pqfeed
