#include "baselines/arrow_cost.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "base/units.h"
#include "format/convert.h"

namespace pqfeed {
namespace {

/// The chunk as stored, a copy of its dictionary, and room to decode its largest page.
uint64_t ArrowPageBytes(const Chunk& chunk) {
  const uint64_t whole = chunk.uncompressed_bytes;
  const uint64_t pages = std::max<uint64_t>(chunk.data_pages, 1);
  const uint64_t dictionary = Share(chunk.dictionary_bytes, whole, chunk.bytes);
  const uint64_t expanded = std::min(whole, dictionary + 2 * whole / pages);
  const uint64_t indices = dictionary > 0 ? std::min(chunk.entries, 2 * chunk.entries / pages) : 0;
  return chunk.bytes + dictionary + 8 * indices + (chunk.compressed() ? expanded : 0);
}

/// An offset for each list inside a row. Ragged ones may be as many as the entries.
uint64_t InnerOffsetBytes(const Chunk& chunk, const Field& field, size_t depth) {
  uint64_t lists = chunk.entries;
  uint64_t total = 0;
  for (size_t level = depth; level-- > 1;) {
    lists /= level < field.lengths.size() ? std::max(field.lengths[level], 1U) : 1;
    total += lists * sizeof(int64_t);
  }
  return total;
}

}  // namespace

ArrowCost EstimateArrowCost(const Catalog& catalog, size_t group, size_t field) {
  const Leaf& leaf = catalog.leaf(catalog.groups()[group].file, field);
  if (leaf.is_constant()) {
    return {};
  }
  const Chunk chunk = catalog.chunk(group, field);
  const bool bytes = leaf.type.physical == PhysicalType::kByteArray;
  const uint64_t width = bytes ? sizeof(int64_t) : std::max<uint64_t>(StoredWidth(leaf.type), 1);
  // Narrow integers, decimals, INT96 and bits are converted into a copy. INT96 is decoded twice.
  uint64_t copy = ByteWidth(leaf.type.dtype) < width && !bytes ? ByteWidth(leaf.type.dtype) : 0;
  copy = leaf.type.decimal ? 32 : (width == 12 ? 16 : (width < 4 ? width : copy));
  const size_t depth = leaf.nesting.depth();
  const uint64_t text = bytes ? chunk.decoded_text_bytes : 0;
  const uint64_t values = text + chunk.entries * std::max({uint64_t{4}, width, copy});

  // Levels, values and their validity bits are given room for a power of two of entries. Text
  // grows by doubling, and the buffers that it outgrew stay resident for a while.
  const uint64_t slots = std::bit_ceil(chunk.entries);
  const uint64_t levels =
      sizeof(int16_t) * ((depth > 0 ? 1 : 0) + (leaf.nesting.max_definition > 0 ? 1 : 0));
  const uint64_t decoding = slots * (levels + std::max<uint64_t>(4, width)) + slots / 4 + 4 * text;
  // Lists first get an offset for every entry.
  const uint64_t arrays = chunk.entries * ((depth > 0 ? sizeof(int64_t) : 0) + copy);
  return {.peak = ArrowPageBytes(chunk) + 4 * kMiB / catalog.fields().size() + decoding + arrays +
                  InnerOffsetBytes(chunk, catalog.fields()[field], depth),
          .kept = values + values / 16};
}

}  // namespace pqfeed
