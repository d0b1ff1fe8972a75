#include "batch/column_writer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "batch/with_width.h"
#include "format/convert.h"
#include "format/npy.h"
#include "format/shape_mismatch.h"

namespace pqfeed {

void TaskLog::ApplyNulls(const Charge& charge) {
  const uint8_t* next = valid.data();
  for (const auto& [buffers, depth, first, count] : nulls) {
    std::copy_n(next, count, buffers->RequireMask(depth, charge) + first);
    next += count;
  }
  nulls.clear();
  valid.clear();
}

ColumnWriter::ColumnWriter(const Field& field, ColumnBuffers& buffers, uint64_t first_row,
                           Pass pass, Cursors cursors, TaskLog& log)
    : field_(field),
      buffers_(buffers),
      log_(log),
      levels_(buffers.levels()),
      first_row_(first_row),
      pass_(pass),
      points_(column().is_bytes() && buffers.width() > 1),
      row_bytes_(column().is_fixed() ? column().row_bytes() : 0),
      cursors_(cursors) {
  const DType dtype = column().dtype;
  if (points_) {
    static constexpr uint32_t kEmpty = 0;
    StoreUnaligned(&kEmpty, null_value_.data());
  } else if (field_.fill && !column().is_bytes()) {
    StoreNumber(*field_.fill, dtype, null_value_.data());
  } else if (dtype >= DType::kFloat16 && dtype <= DType::kFloat64) {
    StoreNumber(std::numeric_limits<double>::quiet_NaN(), dtype, null_value_.data());
  }
}

ColumnWriter::ColumnWriter(const BatchBuilder& batch, size_t field, Pass pass, Cursors cursors,
                           TaskLog& log)
    : ColumnWriter(batch.format().fields[field], batch.OfField(field),
                   IsRearranged(batch.format().fields[field]) ? 0 : batch.part_begin(), pass,
                   cursors, log) {}

uint64_t ColumnWriter::TakeSlots(size_t depth, uint64_t count) {
  const uint64_t first = std::exchange(Next(depth), Next(depth) + count);
  if (Writes(depth) && first + count > buffers_.depth(depth).slots) {
    if (pass_ != Pass::kOnly) {
      Corrupt("the page changed while it was decoded");
    }
    buffers_.Resize(depth, first + count, [](uint64_t) {});
  }
  return first;
}

std::span<int64_t> ColumnWriter::AddLengths(size_t depth, size_t count) {
  const uint64_t first = TakeSlots(depth, count);
  return Writes(depth) && count > 0 ? std::span(buffers_.offsets(depth) + 1 + first, count)
                                    : std::span<int64_t>();
}

std::span<std::byte> ColumnWriter::AddValues(uint64_t count) {
  const uint64_t first = TakeSlots(levels_, count);
  const size_t width = buffers_.width();
  return Writes(levels_) ? std::span(buffers_.values() + first * width, count * width)
                         : std::span<std::byte>();
}

void ColumnWriter::Lengthen(size_t depth, int64_t items) {
  if (Writes(depth)) {
    buffers_.offsets(depth)[TakeSlots(depth, 0)] += items;
  }
}

void ColumnWriter::Mask(size_t depth, uint64_t first, std::span<const uint8_t> valid) {
  if (uint8_t* mask = buffers_.mask(depth)) {
    std::ranges::copy(valid, mask + first);
  } else if (std::ranges::find(valid, 0) != valid.end()) {
    log_.nulls.push_back({&buffers_, depth, first, valid.size()});
    log_.valid.insert(log_.valid.end(), valid.begin(), valid.end());
  }
}

void ColumnWriter::MarkNulls(size_t depth, std::span<const uint8_t> valid) {
  if (!field_.fill && Writes(depth)) {
    Mask(depth, Next(depth) - valid.size(), valid);
  }
}

void ColumnWriter::MarkNullValues(uint64_t first, std::span<const uint8_t> valid) {
  if (!field_.fill) {
    const bool scalar = column().shape.empty() && field_.lengths.empty();
    Mask(scalar ? 0 : 1, first + first_row_ * (scalar ? 1 : column().row_values()), valid);
  }
}

void ColumnWriter::KeepStrings(const std::shared_ptr<const void>& memory) {
  if (log_.strings.empty() || log_.strings.back() != memory) {
    log_.strings.push_back(memory);
  }
}

void ColumnWriter::SetNull(size_t row) {
  constexpr uint8_t kNull = 0;
  BeginRows(row);
  if (levels_ > 0) {
    std::ranges::fill(AddLengths(0, 1), 0);
  } else {
    const std::span<std::byte> out = points_ ? AddValues(1) : std::span(Row(row), row_bytes_);
    WithWidth(buffers_.width(), [out, value = null_value_](auto width) {
      for (size_t at = 0; at < out.size(); at += width) {
        std::memcpy(&out[at], value.data(), width);
      }
    });
  }
  row_ = first_row_ + row + 1;
  MarkNulls(0, {&kNull, 1});
}

uint64_t ColumnWriter::PutNpy(size_t row, Bytes blob, uint64_t file_row) {
  NpyArray array;
  try {
    array = ParseNpy(blob);
  } catch (const Error& error) {
    Fail(error.kind(), "row ", file_row, ": ", error.what());
  }
  const bool fits = levels_ == 0 ? array.shape == column().shape : array.shape.size() == levels_;
  if (array.dtype != column().dtype || !fits) {
    throw ShapeMismatch(file_row);
  }
  if (levels_ == 0) {
    CopyToBatch(array.values, Row(row));
    return array.values.size();
  }
  BeginRows(row);
  uint64_t slots = 1;
  for (size_t depth = 0; depth < levels_; ++depth) {
    CheckedMul(slots, 2 * sizeof(int64_t));
    std::ranges::fill(AddLengths(depth, slots), array.shape[depth]);
    slots = CheckedMul(slots, array.shape[depth]);
  }
  const std::span<std::byte> out = AddValues(slots);
  CopyToBatch(array.values.first(out.size()), out.data());
  return out.size();
}

void ColumnWriter::PutConstant(size_t row, size_t rows, const std::optional<std::string>& value) {
  if (!value) {
    for (const size_t end = row + rows; row < end; ++row) {
      SetNull(row);
    }
    return;
  }
  Bytes bytes = std::as_bytes(std::span(*value));
  std::span<std::byte> out;
  const char* place = nullptr;
  BeginRows(row);
  if (points_) {
    const auto copy = std::make_shared<std::string>(std::string(sizeof(uint32_t), 0) + *value);
    StoreUnaligned(static_cast<uint32_t>(value->size()), copy->data());
    KeepStrings(copy);
    place = copy->data();
    bytes = std::as_bytes(std::span(&place, 1));
    out = AddValues(rows);
  } else if (levels_ > 0) {
    std::ranges::fill(AddLengths(0, rows), static_cast<int64_t>(bytes.size()));
    out = AddValues(rows * bytes.size());
  } else {
    out = {Row(row), rows * bytes.size()};
  }
  // What has been written is copied after itself, so that copies double.
  CopyBytes(bytes.first(std::min(bytes.size(), out.size())), out.data());
  for (uint64_t done = bytes.size(); done < out.size(); done *= 2) {
    std::memcpy(&out[done], out.data(), std::min(done, out.size() - done));
  }
}

}  // namespace pqfeed
