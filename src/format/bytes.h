#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace pqfeed {

static_assert(std::endian::native == std::endian::little, "values are read in place");

using Bytes = std::span<const std::byte>;

struct ByteRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool Holds(ByteRange other) const { return begin <= other.begin && other.end <= end; }
  bool operator==(const ByteRange&) const = default;
};

template <typename Number>
Number LoadUnaligned(const std::byte* source) {
  Number value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <typename Number>
void StoreUnaligned(Number value, void* out) {
  std::memcpy(out, static_cast<const void*>(&value), sizeof value);
}

/// memcpy that accepts the null pointers of empty buffers.
inline void CopyBytes(Bytes source, std::byte* out) {
  if (!source.empty()) {
    std::memcpy(out, source.data(), source.size());
  }
}

}  // namespace pqfeed
