#pragma once

#include <span>
#include <vector>

#include "base/buffer.h"
#include "format/leaf.h"
#include "pqfeed/batch.h"

namespace pqfeed {

/// The memory of one column of a batch.
///
/// Depth 0 has a slot for each row, and each further depth a slot for each item of the one above.
/// The last holds values, or strings' bytes. In a variable column all others hold offsets into the
/// next, which are lengths while their part of the batch is written.
class ColumnBuffers {
 public:
  /// What one takes beside its buffers.
  static constexpr uint64_t kOwnBytes = 512;

  struct Depth {
    Buffer data;
    /// A byte for each slot, where `masked`.
    Buffer mask;
    bool masked = false;
    uint64_t slots = 0;
    /// Those of the parts that are complete.
    uint64_t committed = 0;
  };

  /// `given` is the caller's memory for a fixed column's values, or null.
  explicit ColumnBuffers(const Column& column, std::byte* given = nullptr);

  /// Empties it, and makes room for so many rows, as far as their size is known.
  void Begin(uint64_t capacity, const Charge& charge);
  /// Adds rows to the complete ones, in place of any others.
  void BeginPart(uint64_t rows, const Charge& charge);
  /// What Resize would allocate.
  uint64_t BytesToResize(size_t depth, uint64_t slots) const;
  void Resize(size_t depth, uint64_t slots, const Charge& charge);
  /// Gives the depth a mask of ones if it has none.
  uint8_t* RequireMask(size_t depth, const Charge& charge);
  /// Turns the part's lengths into offsets. Throws kCorrupt if they do not add up.
  void EndPart();

  /// Arrays of offsets.
  size_t levels() const { return levels_; }
  size_t width() const { return width_; }
  const Depth& depth(size_t index) const { return depths_[index]; }
  int64_t* offsets(size_t level) const {
    return reinterpret_cast<int64_t*>(depths_[level].data.data());
  }
  std::byte* values() const { return given_ != nullptr ? given_ : depths_.back().data.data(); }
  /// Null unless the depth is masked.
  uint8_t* mask(size_t depth) const {
    return depths_[depth].masked ? reinterpret_cast<uint8_t*>(depths_[depth].mask.data()) : nullptr;
  }
  uint64_t value_bytes() const { return depths_.back().slots * width_; }
  /// What it has allocated.
  uint64_t bytes() const;
  ColumnView View() const;

 private:
  uint64_t BytesOf(size_t depth, uint64_t slots) const;

  size_t levels_;
  size_t width_;
  uint64_t row_values_;
  size_t ragged_depth_;
  bool nullable_;
  std::byte* given_;
  std::vector<Depth> depths_;
};

}  // namespace pqfeed
