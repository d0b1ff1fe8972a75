#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shared_bytes.h"
#include "batch/batch_builder.h"

namespace pqfeed {

/// What one task leaves for the end of its batch's part, so that tasks need no lock.
struct TaskLog {
  /// Slots of which some are null, at a depth that has no mask yet.
  struct Nulls {
    ColumnBuffers* buffers = nullptr;
    size_t depth = 0;
    uint64_t first = 0;
    size_t count = 0;
  };

  /// Writes the masks, and forgets them.
  void ApplyNulls(const Charge& charge);

  void Clear() {
    nulls.clear();
    valid.clear();
    strings.clear();
  }

  std::vector<Nulls> nulls;
  std::vector<uint8_t> valid;
  /// The memory of the strings that were pointed at.
  std::vector<std::shared_ptr<const void>> strings;
};

/// A variable column is gone through twice: the first pass writes the rows' lengths and counts what
/// is in them, and the second writes that. Any other column has one pass.
enum class Pass { kSizes, kValues, kOnly };

/// For each run of rows and each depth from 1, a count after the first pass, and the next slot to
/// write in the second.
using Cursors = std::span<uint64_t>;

/// Writes one column for one task. Rows are numbered within the batch's part, and may come in any
/// order. Tensors are written as they are stored. For one thread.
class ColumnWriter {
 public:
  /// `first_row` is the part's. With Pass::kOnly a variable column is appended to.
  ColumnWriter(const Field& field, ColumnBuffers& buffers, uint64_t first_row, Pass pass,
               Cursors cursors, TaskLog& log);
  ColumnWriter(const BatchBuilder& batch, size_t field, Pass pass, Cursors cursors, TaskLog& log);

  const Field& field() const { return field_; }
  const Column& column() const { return field_.column; }
  Pass pass() const { return pass_; }
  /// What callers write in the place of a null number: the field's fill, or else NaN for a float
  /// and zero for all others. For a string that is pointed at, an empty one's address.
  const std::byte* null_value() const { return null_value_.data(); }

  /// The rows that follow belong to this run.
  void SetRun(size_t run) { next_ = cursors_.data() + run * levels_; }

  /// Either kind of column. It writes the row too.
  void SetNull(size_t row);
  /// A row that is a .npy file, whose header must suit the column. `file_row` is for messages.
  /// Returns the bytes delivered.
  uint64_t PutNpy(size_t row, Bytes blob, uint64_t file_row);
  /// Rows of Leaf::constant.
  void PutConstant(size_t row, size_t rows, const std::optional<std::string>& value);

  // Fixed columns.

  std::byte* Row(size_t row) const { return buffers_.values() + (first_row_ + row) * row_bytes_; }
  uint64_t row_bytes() const { return row_bytes_; }
  /// A byte for each value from number `first` of the part on, where the values of all rows are
  /// counted through. At least one must be 0.
  void MarkNullValues(uint64_t first, std::span<const uint8_t> valid);

  // Variable columns; see ColumnBuffers for their depths. Room is empty where it is not this pass's
  // to write.

  void BeginRows(size_t row) { row_ = first_row_ + row; }
  std::span<int64_t> AddLengths(size_t depth, size_t count);
  /// The lengths of the last rows, which an earlier pass wrote.
  std::span<const int64_t> LastRowLengths(size_t count) const {
    return {buffers_.offsets(0) + 1 + row_ - count, count};
  }
  std::span<std::byte> AddValues(uint64_t count);
  /// The depth's last slot gains items.
  void Lengthen(size_t depth, int64_t items);
  /// A byte for each of the depth's last `valid.size()` slots.
  void MarkNulls(size_t depth, std::span<const uint8_t> valid);

  /// See BatchFormat::points_at_strings.
  bool points_at_strings() const { return points_; }
  void KeepStrings(const std::shared_ptr<const void>& memory);

 private:
  bool Writes(size_t depth) const {
    return pass_ == Pass::kOnly || (pass_ == Pass::kSizes) == (depth == 0);
  }
  uint64_t& Next(size_t depth) { return depth == 0 ? row_ : next_[depth - 1]; }
  /// Returns the first of them.
  uint64_t TakeSlots(size_t depth, uint64_t count);
  void Mask(size_t depth, uint64_t first, std::span<const uint8_t> valid);

  const Field& field_;
  ColumnBuffers& buffers_;
  TaskLog& log_;
  const size_t levels_;
  const uint64_t first_row_;
  const Pass pass_;
  const bool points_;
  const uint64_t row_bytes_;
  const Cursors cursors_;
  uint64_t row_ = 0;

  uint64_t* next_ = cursors_.data();
  std::array<std::byte, 8> null_value_{};
};

}  // namespace pqfeed
