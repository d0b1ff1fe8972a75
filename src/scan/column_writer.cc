#include "scan/column_writer.h"

#include <algorithm>
#include <limits>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "format/convert.h"
#include "format/npy.h"
#include "format/shape_mismatch.h"
#include "scan/with_width.h"

namespace pqfeed {

ColumnWriter::ColumnWriter(BatchBuffers& batch, const Task& task, size_t field)
    : batch_(batch),
      field_(batch.format_->fields[field]),
      memory_(*batch.fields_[field].memory),
      lists_(memory_.lists ? &batch.Part(field, task.part) : nullptr),
      row_bytes_(lists_ == nullptr ? column().row_bytes() : 0) {
  const DType dtype = column().dtype;
  const bool is_float = dtype >= DType::kFloat16 && dtype <= DType::kFloat64;
  if (field_.fill && !column().is_bytes()) {
    StoreNumber(*field_.fill, dtype, null_value_.data());
  } else if (is_float) {
    StoreNumber(std::numeric_limits<double>::quiet_NaN(), dtype, null_value_.data());
  }
}

void ColumnWriter::SetNull(size_t row) {
  if (lists_ != nullptr) {
    constexpr uint8_t kNull = 0;
    BeginRows(row, 1);
    AddLengths(0, 1).front() = 0;
    MarkNulls(0, {&kNull, 1});
    return;
  }
  if (!field_.fill) {
    batch_.Use(memory_.rows, 1)[row] = 0;
  }
  WithWidth(ByteWidth(column().dtype), [&, out = Row(row), value = null_value_](auto width) {
    for (uint64_t at = 0, end = row_bytes_; at < end; at += width) {
      std::memcpy(out + at, value.data(), width);
    }
  });
}

void ColumnWriter::MarkNullValues(uint64_t first, std::span<const uint8_t> valid) {
  if (field_.fill) {
    return;
  }
  uint8_t* mask = nullptr;
  if (column().shape.empty() && field_.lengths.empty()) {
    mask = batch_.Use(memory_.rows, 1);
  } else {
    if (!memory_.items.in_use) {
      const std::lock_guard lock(batch_.mask_mutex_);
      if (memory_.items.bytes.size() == 0) {
        const uint64_t bytes = batch_.capacity() * column().row_values();
        batch_.Grow(bytes);
        memory_.items.bytes = Buffer(bytes);
      }
    }
    mask = batch_.Use(memory_.items, column().row_values());
  }
  std::ranges::copy(valid, mask + first);
}

void ColumnWriter::MarkNulls(size_t level, std::span<const uint8_t> valid) {
  if (!field_.fill) {
    lists_->MarkNulls(level, valid, batch_.charge_);
  }
}

uint64_t ColumnWriter::PutNpy(size_t row, Bytes blob, uint64_t file_row) {
  NpyArray array;
  try {
    array = ParseNpy(blob);
  } catch (const Error& error) {
    Fail(error.kind(), "row ", file_row, ": ", error.what());
  }
  const bool fits = lists_ == nullptr ? array.shape == column().shape
                                      : array.shape.size() == lists_->offset_levels();
  if (array.dtype != column().dtype || !fits) {
    throw ShapeMismatch(file_row);
  }
  if (lists_ == nullptr) {
    CopyToBatch(array.values, Row(row));
    return array.values.size();
  }
  BeginRows(row, 1);
  uint64_t slots = 1;
  for (size_t level = 0; level < array.shape.size(); ++level) {
    CheckedMul(slots, 2 * sizeof(int64_t));
    std::ranges::fill(AddLengths(level, slots), array.shape[level]);
    slots = CheckedMul(slots, array.shape[level]);
  }
  CopyToBatch(array.values, AddValues(array.values.size()).data());
  return array.values.size();
}

void ColumnWriter::PutConstant(size_t row, size_t rows, const std::optional<std::string>& value) {
  if (!value) {
    for (const size_t end = row + rows; row < end; ++row) {
      SetNull(row);
    }
    return;
  }
  std::byte* out = nullptr;
  if (lists_ == nullptr) {
    out = Row(row);
  } else {
    BeginRows(row, rows);
    std::ranges::fill(AddLengths(0, rows), static_cast<int64_t>(value->size()));
    out = AddValues(rows * value->size()).data();
  }
  // What has been written is copied after itself, so that copies double.
  CopyBytes(std::as_bytes(std::span(*value)), out);
  for (uint64_t done = value->size(), all = rows * done; done < all; done *= 2) {
    std::memcpy(out + done, out, std::min(done, all - done));
  }
}

}  // namespace pqfeed
