#pragma once

#include <optional>
#include <span>

#include "format/leaf.h"
#include "format/split_bytes.h"

/// Whole Snappy streams. The loop over their elements is DecodeSnappy in kernels.h.
namespace pqfeed {

/// Most compressors take this much at a time, and refer to nothing outside it.
constexpr size_t kSnappyBlockBytes = 64 << 10;

/// Takes off the front what the stream says that it holds. Empty if that is damaged or cut short.
std::optional<uint32_t> TakeSnappyYield(Bytes& stored);

/// False unless the stream is sound, and yields exactly `out`.
bool DecompressSnappy(Bytes stored, std::span<std::byte> out);

/// A block that did not compress is stored as it was. This finds such blocks in `stored` and
/// decompresses only the others. Empty where that would save little, or the stream is not made of
/// such blocks or is damaged: DecompressSnappy then has the last word.
std::optional<SplitBytes> SplitSnappy(Bytes stored, uint64_t yield, const Charge& charge,
                                      size_t block_bytes = kSnappyBlockBytes);

}  // namespace pqfeed
