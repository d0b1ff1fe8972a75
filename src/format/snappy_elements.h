#pragma once

#include <algorithm>
#include <optional>

#include "format/bytes.h"

namespace pqfeed {

/// After its length, a Snappy stream is a row of elements: literals, which are followed by their
/// bytes, and copies of earlier output. The low two bits of an element's first byte, its tag, give
/// its kind.
struct SnappyElement {
  enum Kind : uint8_t { kLiteral, kShortCopy, kCopy, kFarCopy };
  /// A longer literal has its length after its tag.
  static constexpr uint8_t kLongestShortLiteral = 60;
  static constexpr uint8_t kLongestCopy = 64;

  bool literal = false;
  uint64_t length = 0;
  uint64_t distance = 0;
  /// A literal's bytes, or as many of them as the stream still has.
  Bytes bytes;
};

/// Takes an element off the front. Empty if `rest` ends within the element's header.
[[gnu::always_inline]] inline std::optional<SnappyElement> TakeSnappyElement(Bytes& rest) {
  if (rest.empty()) {
    return std::nullopt;
  }
  const auto tag = static_cast<uint64_t>(rest[0]);
  const uint64_t kind = tag & 3;
  uint64_t length = (tag >> 2) + 1;
  const size_t number_bytes =
      kind == SnappyElement::kLiteral
          ? length - std::min<uint64_t>(length, SnappyElement::kLongestShortLiteral)
          : size_t{1} << (kind - 1);
  uint64_t number = 0;
  if (rest.size() > 4) [[likely]] {
    number = LoadUnaligned<uint32_t>(&rest[1]) & ((uint64_t{1} << 8 * number_bytes) - 1);
  } else if (rest.size() > number_bytes) {
    for (size_t byte = number_bytes; byte > 0; --byte) {
      number = number << 8 | static_cast<uint64_t>(rest[byte]);
    }
  } else {
    return std::nullopt;
  }
  rest = rest.subspan(1 + number_bytes);
  if (kind == SnappyElement::kLiteral) {
    length = number_bytes > 0 ? number + 1 : length;
    const Bytes bytes = rest.first(std::min<uint64_t>(length, rest.size()));
    rest = rest.subspan(bytes.size());
    return SnappyElement{.literal = true, .length = length, .bytes = bytes};
  }
  if (kind == SnappyElement::kShortCopy) {
    return SnappyElement{.length = (tag >> 2 & 7) + 4, .distance = number | tag >> 5 << 8};
  }
  return SnappyElement{.length = length, .distance = number};
}

}  // namespace pqfeed
