#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>

namespace pqfeed {

static_assert(std::endian::native == std::endian::little, "values are read in place");

using Bytes = std::span<const std::byte>;

template <typename Number>
Number LoadUnaligned(const std::byte* source) {
  Number value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

/// memcpy that accepts the null pointers of empty buffers.
inline void CopyBytes(Bytes source, std::byte* out) {
  if (!source.empty()) {
    std::memcpy(out, source.data(), source.size());
  }
}

}  // namespace pqfeed
