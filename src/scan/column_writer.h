#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "scan/batch_buffers.h"

namespace pqfeed {

/// Writes one field of one task. Rows are numbered within the batch, and may come in any order.
/// Tensors are written as they are stored. For one thread.
class ColumnWriter {
 public:
  ColumnWriter(BatchBuffers& batch, const Task& task, size_t field);

  const Field& field() const { return field_; }
  const Column& column() const { return field_.column; }
  /// What callers write in the place of a null number: the field's fill, or else NaN for a float
  /// and zero for all others.
  const std::byte* null_value() const { return null_value_.data(); }

  /// Either kind of column. It writes the row too.
  void SetNull(size_t row);
  /// A row that is a .npy file, whose header must suit the column. `file_row` is for messages.
  /// Returns the bytes delivered.
  uint64_t PutNpy(size_t row, Bytes blob, uint64_t file_row);
  /// Rows of Leaf::constant.
  void PutConstant(size_t row, size_t rows, const std::optional<std::string>& value);

  // Fixed columns.

  std::byte* Row(size_t row) const { return memory_.values + row * row_bytes_; }
  uint64_t row_bytes() const { return row_bytes_; }
  /// A byte for each value from number `first` of the column on, where the values of all rows are
  /// counted through. At least one must be 0.
  void MarkNullValues(uint64_t first, std::span<const uint8_t> valid);

  // Variable columns; see ListBuffers for their levels. Strings are a level whose items are bytes.

  void BeginRows(size_t row, size_t count) { lists_->BeginRows(row, count); }
  std::span<int64_t> AddLengths(size_t level, size_t count) {
    return lists_->AddLengths(level, count, batch_.charge_);
  }
  std::span<std::byte> AddValues(uint64_t bytes) {
    return lists_->AddValues(bytes, batch_.charge_);
  }
  void ReserveValues(uint64_t bytes) { lists_->ReserveValues(bytes, batch_.charge_); }
  void Lengthen(size_t level, int64_t items) { lists_->Lengthen(level, items); }
  /// A byte for each of the level's last `valid.size()` slots.
  void MarkNulls(size_t level, std::span<const uint8_t> valid);

 private:
  BatchBuffers& batch_;
  const Field& field_;
  BatchBuffers::Memory& memory_;
  ListBuffers* lists_;
  uint64_t row_bytes_;
  std::array<std::byte, 8> null_value_{};
};

}  // namespace pqfeed
