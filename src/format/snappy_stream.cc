#include "format/snappy_stream.h"

#include <algorithm>
#include <vector>

#include "base/checked.h"
#include "format/kernels.h"
#include "format/snappy_elements.h"

namespace pqfeed {
namespace {

/// One block of a stream.
struct SnappyBlock {
  /// What it yields, or otherwise its elements.
  bool as_it_was = false;
  Bytes bytes;
};

/// Empty unless the next elements, of which there may be `most`, yield exactly `size` bytes.
std::optional<SnappyBlock> NextSnappyBlock(Bytes& elements, uint64_t size, uint64_t& most) {
  const Bytes start = elements;
  for (uint64_t left = size; most > 0;) {
    --most;
    const auto element = TakeSnappyElement(elements);
    if (!element || element->length > left) {
      break;
    }
    if (element->bytes.size() == size) {
      return SnappyBlock{true, element->bytes};
    }
    left -= element->length;
    if (left == 0) {
      return SnappyBlock{false, start.first(start.size() - elements.size())};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint32_t> TakeSnappyYield(Bytes& stored) {
  uint64_t yield = 0;
  for (int shift = 0; shift < 32 && !stored.empty(); shift += 7) {
    const auto byte = static_cast<uint64_t>(stored[0]);
    stored = stored.subspan(1);
    yield |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      return yield <= UINT32_MAX ? std::optional<uint32_t>(yield) : std::nullopt;
    }
  }
  return std::nullopt;
}

bool DecompressSnappy(Bytes stored, std::span<std::byte> out) {
  return TakeSnappyYield(stored) == out.size() && DecodeSnappy(stored, out) == SnappyEnd::kExact;
}

std::optional<SplitBytes> SplitSnappy(Bytes stored, uint64_t yield, const Charge& charge,
                                      size_t block_bytes) {
  Bytes elements = stored;
  if (yield < block_bytes || stored.size() < yield - yield / 32 ||
      TakeSnappyYield(elements) != yield) {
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
  if (!elements.empty() || compressed_bytes > yield / 4) {
    return std::nullopt;
  }
  charge(compressed_bytes + 2 * count * sizeof(std::byte*));
  SplitBytes split(block_bytes);
  split.Reserve(count);
  for (size_t index = 0; index < count; ++index) {
    if (blocks[index].as_it_was) {
      split.Append(blocks[index].bytes);
    } else if (DecodeSnappy(blocks[index].bytes, split.AppendRoom(size_of(index))) !=
               SnappyEnd::kExact) {
      return std::nullopt;
    }
  }
  return split;
}

}  // namespace pqfeed
