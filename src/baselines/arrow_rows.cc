#include "baselines/arrow_rows.h"

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_ops.h>

#include <algorithm>
#include <utility>

#include "baselines/arrow_numbers.h"
#include "format/npy.h"
#include "format/shape_mismatch.h"

namespace pqfeed {
namespace {

/// Some consecutive slots at one depth of lists. A null struct makes all that is in it null.
class Slots {
 public:
  /// `path` starts at that depth. Nothing in its last `never_null` arrays counts as null.
  Slots(std::span<const std::shared_ptr<arrow::ArrayData>> path, size_t never_null, int64_t begin,
        int64_t end)
      : path_(path), never_null_(never_null), begin_(begin), size_(end - begin) {
    for (FindNulls(); array().type->id() == arrow::Type::STRUCT; FindNulls()) {
      begin_ += array().offset;
      path_ = path_.subspan(1);
    }
  }

  const arrow::ArrayData& array() const { return *path_.front(); }
  int64_t size() const { return size_; }
  bool are_lists() const { return path_.size() > 1; }
  /// Empty if none is null.
  std::span<const uint8_t> valid() const { return valid_; }
  bool IsNull(int64_t slot) const { return !valid_.empty() && valid_[slot] == 0; }

  /// The items of a list, or the bytes of a string.
  int64_t Length(int64_t slot) const { return IsNull(slot) ? 0 : Offset(slot + 1) - Offset(slot); }

  int64_t ItemCount() const { return size_ == 0 ? 0 : Offset(size_) - Offset(0); }

  Slots Items(int64_t begin, int64_t end) const {
    return begin == end ? Slots(path_.subspan(1), never_null_, 0, 0)
                        : Slots(path_.subspan(1), never_null_, Offset(begin), Offset(end));
  }

  Bytes BytesOf(int64_t begin, int64_t end) const {
    const int64_t size = begin == end ? 0 : Offset(end) - Offset(begin);
    return size == 0 ? Bytes()
                     : Bytes(array().buffers.back()->data_as<std::byte>() + Offset(begin),
                             static_cast<size_t>(size));
  }

  void CopyNumbers(const ValueType& stored, const ColumnWriter& writer, std::byte* out) const {
    CopyArrowNumbers(array(), stored, begin_, size_, valid_, writer.column().dtype,
                     writer.null_value(), out);
  }

 private:
  void FindNulls() {
    const arrow::ArrayData& data = array();
    if (path_.size() <= never_null_) {
      return;
    }
    if (data.type->id() == arrow::Type::NA) {
      valid_.assign(size_, 0);
    } else if (data.MayHaveNulls() &&
               arrow::internal::CountSetBits(data.buffers[0]->data(), data.offset + begin_,
                                             size_) != size_) {
      valid_.resize(size_, 1);
      for (int64_t slot = 0; slot < size_; ++slot) {
        valid_[slot] &=
            arrow::bit_util::GetBit(data.buffers[0]->data(), data.offset + begin_ + slot);
      }
    }
  }

  int64_t Offset(int64_t slot) const {
    const arrow::ArrayData& data = array();
    switch (data.type->id()) {
      case arrow::Type::FIXED_SIZE_BINARY:
        return (data.offset + begin_ + slot) * data.type->byte_width();
      case arrow::Type::LIST:
      case arrow::Type::MAP:
      case arrow::Type::STRING:
      case arrow::Type::BINARY:
        return data.GetValues<int32_t>(1)[begin_ + slot];
      case arrow::Type::LARGE_LIST:
      case arrow::Type::LARGE_STRING:
      case arrow::Type::LARGE_BINARY:
        return data.GetValues<int64_t>(1)[begin_ + slot];
      default:
        Fail(ErrorKind::kUnsupported, "Arrow reads it as ", data.type->ToString(),
             ", which is not the column's type");
    }
  }

  std::span<const std::shared_ptr<arrow::ArrayData>> path_;
  size_t never_null_;
  int64_t begin_;
  int64_t size_;
  std::vector<uint8_t> valid_;
};

/// Copies the rows that `rows` are, whose first has these numbers in the batch and in its file.
class RowCopier {
 public:
  RowCopier(const Leaf& leaf, const Slots& rows, size_t batch_row, uint64_t file_row,
            ColumnWriter& out)
      : leaf_(leaf), rows_(rows), batch_row_(batch_row), file_row_(file_row), out_(out) {}

  uint64_t Copy() {
    if (out_.field().npy) {
      return CopyNpy();
    }
    if (!out_.column().is_fixed()) {
      return CopyVariable();
    }
    if (out_.field().lengths.empty()) {
      CopyFixedValues(rows_, batch_row_);
    } else {
      for (int64_t row = 0; row < rows_.size(); ++row) {
        rows_.IsNull(row) ? out_.SetNull(batch_row_ + row)
                          : CopyFixedValues(CheckShape(row), batch_row_ + row);
      }
    }
    return (rows_.size() - std::ranges::count(rows_.valid(), 0)) * out_.row_bytes();
  }

 private:
  uint64_t CopyNpy() {
    uint64_t bytes = 0;
    for (int64_t row = 0; row < rows_.size(); ++row) {
      if (rows_.IsNull(row)) {
        out_.SetNull(batch_row_ + row);
        continue;
      }
      const Bytes blob = rows_.BytesOf(row, row + 1);
      out_.PutNpy(batch_row_ + row, blob, file_row_ + row);
      bytes += ParseNpy(blob).values.size();
    }
    return bytes;
  }

  /// Returns what the row's innermost lists hold.
  Slots CheckShape(int64_t row) const {
    const std::vector<uint32_t>& lengths = out_.field().lengths;
    if (rows_.Length(row) != lengths[0]) {
      throw ShapeMismatch(file_row_ + row);
    }
    Slots slots = rows_.Items(row, row + 1);
    for (size_t level = 1; level < lengths.size() && slots.size() > 0; ++level) {
      for (int64_t slot = 0; slot < slots.size(); ++slot) {
        if (slots.IsNull(slot) || slots.Length(slot) != lengths[level]) {
          throw ShapeMismatch(file_row_ + row);
        }
      }
      slots = slots.Items(0, slots.size());
    }
    return slots;
  }

  void CopyFixedValues(const Slots& values, size_t batch_row) {
    values.CopyNumbers(leaf_.type, out_, out_.Row(batch_row));
    if (!values.valid().empty()) {
      out_.MarkNullValues(batch_row * out_.column().row_values(), values.valid());
    }
  }

  uint64_t CopyVariable() {
    out_.BeginRows(batch_row_);
    Slots slots = rows_;
    const auto depth = static_cast<size_t>(out_.column().ragged_depth);
    const std::optional<Nesting::Outline>& outline = leaf_.nesting.outline;
    for (size_t level = 0; level < (outline ? outline->depth : depth); ++level) {
      AddLengths(level, slots);
      if (!slots.are_lists()) {
        return 0;  // a file in which the column has the null type
      }
      slots = slots.Items(0, slots.size());
    }
    if (outline) {
      return AddOutline(*outline, slots);
    }
    if (!out_.column().is_bytes()) {
      const auto room = out_.AddValues(slots.size());
      slots.CopyNumbers(leaf_.type, out_, room.data());
      out_.MarkNulls(depth, slots.valid());
      return room.size();
    }
    const auto room = out_.AddValues(AddLengths(depth, slots));
    if (slots.valid().empty()) {
      CopyBytes(slots.BytesOf(0, slots.size()), room.data());
      return room.size();
    }
    std::byte* next = room.data();
    for (int64_t slot = 0; slot < slots.size(); ++slot) {
      if (!slots.IsNull(slot)) {
        CopyBytes(slots.BytesOf(slot, slot + 1), next);
        next += slots.Length(slot);
      }
    }
    return room.size();
  }

  /// Returns the bytes delivered.
  uint64_t AddOutline(const Nesting::Outline& outline, const Slots& slots) {
    const size_t level = outline.depth;
    const size_t count = slots.size();
    const size_t width = ByteWidth(out_.column().dtype);
    std::span<std::byte> room;
    if (std::cmp_less(level, out_.column().offset_levels())) {
      std::ranges::fill(out_.AddLengths(level, count), 0);
    } else {
      room = out_.AddValues(count);
    }
    for (size_t at = 0; at < room.size(); at += width) {
      std::memcpy(&room[at], out_.null_value(), width);
    }
    const std::vector<uint8_t> none(count);
    out_.MarkNulls(level, outline.definition ? slots.valid() : none);
    return room.size();
  }

  /// Returns their sum.
  uint64_t AddLengths(size_t level, const Slots& slots) {
    const std::span<int64_t> lengths = out_.AddLengths(level, slots.size());
    uint64_t total = 0;
    for (int64_t slot = 0; slot < slots.size(); ++slot) {
      total += lengths[slot] = slots.Length(slot);
    }
    if (slots.are_lists() && std::cmp_not_equal(total, slots.ItemCount())) {
      Corrupt("a null list has items");
    }
    out_.MarkNulls(level, slots.valid());
    return total;
  }

  const Leaf& leaf_;
  const Slots& rows_;
  size_t batch_row_;
  uint64_t file_row_;
  ColumnWriter& out_;
};

}  // namespace

uint64_t CopyArrowRows(const Leaf& leaf, const ArrayPath& path, const RowRun& run,
                       uint64_t first_row, ColumnWriter& out) {
  const Column& column = out.column();
  const size_t inside_struct =
      column.masks_struct ? path.size() - std::min(path.size(), column.path.size()) : 0;
  const Slots rows(path, inside_struct, static_cast<int64_t>(run.first),
                   static_cast<int64_t>(run.end()));
  return RowCopier(leaf, rows, run.batch_row, first_row + run.first, out).Copy();
}

}  // namespace pqfeed
