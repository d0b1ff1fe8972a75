#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "format/bytes.h"
#include "format/leaf.h"

namespace pqfeed {

/// Rows of a variable column: lists, strings, or lists of strings. For one thread at a time.
///
/// Level 0 has a slot for each row, and each further level a slot for each item of the one above.
/// Every level but the last holds offsets into the next; the last holds values, or strings' bytes.
class ListBuffers {
 public:
  ListBuffers(size_t offset_levels, size_t value_width)
      : levels_(offset_levels + 1), width_(value_width) {}

  void Clear();
  /// What the buffers take, used or not.
  uint64_t capacity_bytes() const;

  /// The next `count` slots of level 0 are these rows of the batch.
  void BeginRows(size_t batch_row, size_t count);
  /// These two give room that stays valid until the level grows again.
  std::span<int64_t> AddLengths(size_t level, size_t count, const Charge& charge);
  std::span<std::byte> AddValues(uint64_t bytes, const Charge& charge);
  /// Grows once, for values that will be added in many pieces.
  void ReserveValues(uint64_t bytes, const Charge& charge);
  /// The level's last slot gains items.
  void Lengthen(size_t level, int64_t items) { Offsets(level).back() += items; }
  /// A byte for each of the level's last `valid.size()` slots.
  void MarkNulls(size_t level, std::span<const uint8_t> valid, const Charge& charge);

  /// Leaves the rows of all `parts` in the first, in the batch's order, with offsets in place of
  /// lengths. `spare` is scratch.
  static void Join(std::span<ListBuffers* const> parts, ListBuffers& spare, const Charge& charge);
  /// Gives the level a mask even if it has no null.
  void RequireMask(size_t level, const Charge& charge) { PadMask(level, Slots(level), charge); }

  size_t offset_levels() const { return levels_.size() - 1; }
  std::span<const int64_t> offsets(size_t level) const { return Offsets(level); }
  Bytes values() const { return levels_.back().data.items<const std::byte>(); }
  /// Empty if the level has no mask.
  std::span<const uint8_t> valid(size_t level) const {
    return levels_[level].valid.items<const uint8_t>();
  }

 private:
  struct Growing {
    Buffer buffer;
    size_t size = 0;

    std::byte* Extend(size_t bytes, const Charge& charge);
    template <typename Item>
    std::span<Item> items() const {
      return {reinterpret_cast<Item*>(buffer.data()), size / sizeof(Item)};
    }
  };
  struct Level {
    /// Values; or a zero, and then a length or an offset for each slot.
    Growing data;
    /// Slots past its end are not null.
    Growing valid;
  };
  struct Rows {
    size_t batch_row = 0;
    size_t count = 0;
  };

  std::span<int64_t> Offsets(size_t level) const { return levels_[level].data.items<int64_t>(); }
  size_t Slots(size_t level) const;
  void PadMask(size_t level, size_t slots, const Charge& charge);
  void SumLengths(const Charge& charge);
  /// Both must hold offsets by now.
  void Append(const ListBuffers& from, size_t first_row, size_t rows, const Charge& charge);

  std::vector<Level> levels_;
  size_t width_;
  std::vector<Rows> rows_;
};

}  // namespace pqfeed
