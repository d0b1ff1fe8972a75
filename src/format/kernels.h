#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "format/bytes.h"
#include "format/runs.h"

/// The inner loops of decoding, in the best instructions that the processor has. None of them
/// touches a byte outside its input and output.
namespace pqfeed {

/// Those that are compiled in and that the processor has, the best first.
std::vector<std::string> InstructionSets();
/// For tests, which run every set. No other thread may be decoding.
void UseInstructionSet(const std::string& name);

/// Unpacks `count` values of at most 32 bits. `packed` holds them all.
void Unpack(Bytes packed, uint32_t bit_width, size_t count, uint32_t* out);

/// Unpacks the next values of repeated and bit-packed runs of at most 8 bits.
void UnpackLevels(RunReader& runs, std::span<uint8_t> out);
/// The same for up to 32 bits. Throws kCorrupt for an index past the dictionary's end.
void UnpackIndices(RunReader& runs, uint32_t dictionary_size, std::span<uint32_t> out);

/// Numbers of 1, 2, 4 or 8 bytes, at any alignment.
struct NumberTable {
  const std::byte* values = nullptr;
  uint32_t count = 0;
  uint32_t width = 0;
};

/// Writes the table's values for the next `count` indices. Throws kCorrupt for one past its end.
void Gather(RunReader& indices, size_t count, const NumberTable& table, std::byte* out);

/// Where values of any lengths lie in some bytes.
struct ByteArrays {
  /// For each value, and then the end.
  const uint32_t* starts = nullptr;
  /// So many bytes at each start give the length, and are no part of the value.
  uint32_t length_bytes = 0;
  /// Where the bytes begin, as `starts` counts.
  uint32_t base = 0;

  ByteRange operator[](size_t index) const {
    return {starts[index] + (length_bytes - base), starts[index + 1] - base};
  }
};

/// Some of those values.
struct PickedArrays {
  ByteArrays arrays;
  /// Null for the first `count`.
  const uint32_t* indices = nullptr;
  size_t count = 0;
  /// It need only be about right.
  size_t mean_bytes = 0;

  ByteRange operator[](size_t i) const { return arrays[indices == nullptr ? i : indices[i]]; }
};

/// A value that has this many bytes of `source` from its start on is quicker to copy.
constexpr size_t kLongestMove = 128;

/// Copies the values to the front of `out`, and returns the rest of it, which may then hold
/// anything. Throws kCorrupt if they do not fit.
std::span<std::byte> JoinArrays(const PickedArrays& values, Bytes source, std::span<std::byte> out);

/// Part of a miniblock of DELTA_BINARY_PACKED. Each value is the one before, plus `least`, plus the
/// next `bit_width` bits, and wraps around.
struct Deltas {
  /// Holds them all, after `skipped` others.
  Bytes packed;
  uint32_t bit_width = 0;
  uint32_t skipped = 0;
  size_t count = 0;
  uint64_t least = 0;
};

/// Writes the values after `value`, in `width` (4 or 8) bytes each, unless `out` is null. Returns
/// the last, of which only those bytes hold.
uint64_t AddDeltas(std::span<const Deltas> parts, uint64_t value, size_t width, std::byte* out);

/// Keeps the low `width` (1 or 2) bytes of each of `count` 32-bit integers.
void Narrow(const std::byte* values, size_t count, size_t width, std::byte* out);

/// Puts `count` values together from `width` streams, which lie `stride` apart and hold one byte of
/// each.
void JoinStreams(const std::byte* streams, size_t stride, size_t width, size_t count,
                 std::byte* out);

/// In place: the `present` values at the front move to the places whose byte in `valid` is 1, and
/// the other places get the `width` (1, 2, 4 or 8) bytes at `fill`. `valid` holds only 0 and 1, and
/// `present` is CountOnes(valid).
void ExpandNulls(std::byte* values, size_t width, std::span<const uint8_t> valid, size_t present,
                 const std::byte* fill);

/// How many of the bytes are 1.
size_t CountOnes(std::span<const uint8_t> bytes);

/// Sets a bit for each level that is at least `least`. The rest of the last word is zero.
void MarkLevels(std::span<const uint8_t> levels, uint8_t least, uint64_t* marks);

struct MarkCounts {
  uint32_t marks = 0;
  uint32_t others = 0;
};

/// For each bit that is set in `marks`, writes `first` plus how many are set before it in `others`.
MarkCounts RankMarks(std::span<const uint64_t> marks, const uint64_t* others, uint32_t first,
                     uint32_t* out);

enum class SnappyEnd {
  /// The elements and the output ended together.
  kExact,
  kOutputFull,
  kCutShort,
  kDamaged,
};

/// Decodes what follows a Snappy stream's length, until that ends or `out` is full.
SnappyEnd DecodeSnappy(Bytes elements, std::span<std::byte> out);

}  // namespace pqfeed
