#include "format/snappy_stream.h"

#include <snappy.h>
#include <sys/uio.h>

#include <algorithm>
#include <vector>

#include "base/checked.h"

namespace pqfeed {
namespace {

/// A stream is its yield, and then literals, which are followed by their bytes, and copies of
/// earlier bytes.
class SnappyElements {
 public:
  struct Element {
    bool literal = false;
    uint64_t length = 0;
    uint64_t distance = 0;
    /// A literal's bytes, or as many of them as the stream still has.
    Bytes bytes;
  };

  explicit SnappyElements(Bytes stored) : rest_(stored) {
    while (TakeNumber(1).value_or(0) >= 0x80) {
    }
  }

  Bytes rest() const { return rest_; }

  /// Empty at the stream's end.
  std::optional<Element> Next() {
    const std::optional<uint64_t> tag = TakeNumber(1);
    if (!tag) {
      return std::nullopt;
    }
    const uint64_t kind = *tag & 3;
    const uint64_t length = *tag >> 2;
    if (kind == 0) {
      const std::optional<uint64_t> less_one = length < 60 ? length : TakeNumber(length - 59);
      if (!less_one) {
        return std::nullopt;
      }
      const Bytes bytes = rest_.first(std::min<uint64_t>(*less_one + 1, rest_.size()));
      rest_ = rest_.subspan(bytes.size());
      return Element{.literal = true, .length = *less_one + 1, .bytes = bytes};
    }
    const std::optional<uint64_t> distance = TakeNumber(kind == 3 ? 4 : kind);
    if (!distance) {
      return std::nullopt;
    }
    return kind == 1 ? Element{.length = (length & 7) + 4, .distance = *distance | *tag >> 5 << 8}
                     : Element{.length = length + 1, .distance = *distance};
  }

 private:
  std::optional<uint64_t> TakeNumber(size_t bytes) {
    if (rest_.size() < bytes) {
      return std::nullopt;
    }
    uint64_t number = 0;
    std::memcpy(&number, rest_.data(), bytes);
    rest_ = rest_.subspan(bytes);
    return number;
  }

  Bytes rest_;
};

/// One block of a stream.
struct SnappyBlock {
  /// What it yields, or otherwise its elements.
  bool as_it_was = false;
  Bytes bytes;
};

/// Empty unless the next elements, of which there may be `most`, yield exactly `size` bytes.
std::optional<SnappyBlock> NextSnappyBlock(SnappyElements& elements, uint64_t size,
                                           uint64_t& most) {
  const Bytes start = elements.rest();
  for (uint64_t left = size; most > 0;) {
    --most;
    const auto element = elements.Next();
    if (!element || element->length > left) {
      break;
    }
    if (element->bytes.size() == size) {
      return SnappyBlock{true, element->bytes};
    }
    left -= element->length;
    if (left == 0) {
      return SnappyBlock{false, start.first(start.size() - elements.rest().size())};
    }
  }
  return std::nullopt;
}

/// The library takes only whole streams, so the block is given a yield in front.
bool DecompressSnappyBlock(Bytes elements, std::span<std::byte> out) {
  std::vector<std::byte> stream;
  size_t yield = out.size();
  for (; yield >= 0x80; yield >>= 7) {
    stream.push_back(static_cast<std::byte>(yield | 0x80));
  }
  stream.push_back(static_cast<std::byte>(yield));
  stream.insert(stream.end(), elements.begin(), elements.end());
  return DecompressSnappy(stream, out);
}

}  // namespace

std::optional<size_t> SnappyYield(Bytes stored) {
  size_t yield = 0;
  return snappy::GetUncompressedLength(reinterpret_cast<const char*>(stored.data()), stored.size(),
                                       &yield)
             ? std::optional(yield)
             : std::nullopt;
}

// This entry point checks the end of `out`, should a mapped stream change after its yield was
// read. As GCC builds the library, it is also the faster one.
bool DecompressSnappy(Bytes stored, std::span<std::byte> out) {
  const iovec destination{out.data(), out.size()};
  return SnappyYield(stored) == out.size() &&
         snappy::RawUncompressToIOVec(reinterpret_cast<const char*>(stored.data()), stored.size(),
                                      &destination, 1);
}

SnappyStart StartSnappy(Bytes stored, std::span<std::byte> out) {
  SnappyElements elements(stored);
  for (size_t done = 0; done < out.size();) {
    const auto element = elements.Next();
    if (!element) {
      return SnappyStart::kCutShort;
    }
    if (element->literal) {
      const Bytes bytes = element->bytes.first(std::min(element->bytes.size(), out.size() - done));
      CopyBytes(bytes, &out[done]);
      done += bytes.size();
      continue;
    }
    if (element->distance == 0 || element->distance > done) {
      return SnappyStart::kDamaged;
    }
    for (const size_t end = std::min<size_t>(done + element->length, out.size()); done < end;
         ++done) {
      out[done] = out[done - element->distance];
    }
  }
  return SnappyStart::kFilled;
}

std::optional<SplitBytes> SplitSnappy(Bytes stored, uint64_t yield, const Charge& charge,
                                      size_t block_bytes) {
  if (yield < block_bytes || stored.size() < yield - yield / 32 || SnappyYield(stored) != yield) {
    return std::nullopt;
  }
  const uint64_t count = CeilDiv(yield, block_bytes);
  const auto size_of = [&](size_t block) {
    return std::min<uint64_t>(block_bytes, yield - block * block_bytes);
  };
  // Passing over an element costs about as much as decompressing it.
  uint64_t most_elements = 2 * count + yield / 256;
  uint64_t compressed_bytes = 0;
  // Each block is found from the one before, but most lie a literal's header and a block apart.
  for (size_t guess = 0; guess < stored.size(); guess += block_bytes + 3) {
    __builtin_prefetch(&stored[guess]);
  }
  SnappyElements elements(stored);
  std::vector<SnappyBlock> blocks;
  while (blocks.size() < count) {
    const uint64_t size = size_of(blocks.size());
    const std::optional<SnappyBlock> block = NextSnappyBlock(elements, size, most_elements);
    if (!block || block->bytes.size() > 2 * block_bytes) {
      return std::nullopt;
    }
    compressed_bytes += block->as_it_was ? 0 : size;
    blocks.push_back(*block);
  }
  if (!elements.rest().empty() || compressed_bytes > yield / 4) {
    return std::nullopt;
  }
  charge(compressed_bytes + 2 * count * sizeof(std::byte*));
  SplitBytes split(block_bytes);
  split.Reserve(count);
  for (size_t index = 0; index < count; ++index) {
    if (blocks[index].as_it_was) {
      split.Append(blocks[index].bytes);
    } else if (!DecompressSnappyBlock(blocks[index].bytes, split.AppendRoom(size_of(index)))) {
      return std::nullopt;
    }
  }
  return split;
}

}  // namespace pqfeed
