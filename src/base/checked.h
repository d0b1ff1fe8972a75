#pragma once

#include <cstdint>

#include "base/fail.h"

namespace pqfeed {

/// Arithmetic on sizes that a file claims.
inline uint64_t CheckedAdd(uint64_t a, uint64_t b) {
  uint64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    Corrupt("a size overflows: ", a, " + ", b);
  }
  return sum;
}

inline uint64_t CheckedMul(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    Corrupt("a size overflows: ", a, " x ", b);
  }
  return product;
}

constexpr uint64_t CeilDiv(uint64_t a, uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr uint64_t RoundUp(uint64_t a, uint64_t step) { return CeilDiv(a, step) * step; }
constexpr uint64_t RoundDown(uint64_t a, uint64_t step) { return a - a % step; }

/// total * part / whole, without overflow on the way.
constexpr uint64_t Share(uint64_t total, uint64_t part, uint64_t whole) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(total) * part / whole);
}

}  // namespace pqfeed
