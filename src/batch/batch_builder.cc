#include "batch/batch_builder.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "batch/rearrange.h"
#include "catalog/null_in_stack.h"
#include "format/kernels.h"

namespace pqfeed {

BatchBuilder::BatchBuilder(std::shared_ptr<const BatchFormat> format, size_t capacity,
                           std::span<const std::span<std::byte>> given)
    : format_(std::move(format)), capacity_(capacity), charge_([this](uint64_t more) {
        if (on_resize) {
          on_resize(bytes_ + more);
        }
        bytes_ += more;
      }) {
  if (!format_->delivers_samples) {
    return;
  }
  if (!given.empty() && given.size() != columns().size()) {
    Fail(ErrorKind::kUsage, given.size(), " buffers were given for ", columns().size(), " columns");
  }
  columns_.resize(columns().size());
  given_.resize(columns().size());
  for (size_t index = 0; index < given.size(); ++index) {
    const Column& column = columns()[index];
    if (given[index].empty()) {
      continue;
    }
    if (!column.is_fixed() || given[index].size() < CheckedMul(column.row_bytes(), capacity_)) {
      Fail(ErrorKind::kUsage, "a buffer of ", given[index].size(), " bytes cannot take ", capacity_,
           " rows of column '", column.name, "', which is ", column.TypeName());
    }
    given_[index] = given[index].data();
  }
  for (const Field& field : format_->fields) {
    scratch_.push_back(IsRearranged(field) ? std::make_unique<ColumnBuffers>(field.column)
                                           : nullptr);
    rearranges_ |= IsRearranged(field);
  }
}

BatchBuilder::~BatchBuilder() { delete listed_ids_.load(); }

std::span<const uint64_t> BatchBuilder::ids() const {
  if (id_ranges_.empty()) {
    return ids_;
  }
  std::vector<uint64_t>* listed = listed_ids_;
  if (listed == nullptr) {
    auto made = std::make_unique<std::vector<uint64_t>>(rows_);
    uint64_t* next = made->data();
    for (const IdRange& range : id_ranges_) {
      std::iota(next, next + range.size(), range.begin);
      next += range.size();
    }
    if (listed_ids_.compare_exchange_strong(listed, made.get())) {
      listed = made.release();
    }
  }
  return *listed;
}

const std::shared_ptr<ColumnBuffers>& BatchBuilder::Delivered(size_t column) const {
  if (!format_->delivers_samples) {
    Fail(ErrorKind::kUsage, "this reader delivers no samples");
  }
  if (!sealed_ || column >= columns_.size()) {
    Fail(ErrorKind::kUsage, sealed_ ? "there is no such column" : "the batch is not filled");
  }
  return columns_[column];
}

Bytes BatchBuilder::RowBytes(size_t column, size_t row) const {
  const ColumnBuffers& buffers = *Delivered(column);
  if (row >= rows()) {
    Fail(ErrorKind::kUsage, "there is no row ", row, " in a batch of ", rows());
  }
  if (buffers.mask(0) != nullptr && buffers.mask(0)[row] == 0) {
    return {};
  }
  size_t begin = row;
  size_t end = row + 1;
  for (size_t level = 0; level < buffers.levels(); ++level) {
    begin = buffers.offsets(level)[begin];
    end = buffers.offsets(level)[end];
  }
  const size_t width = buffers.levels() == 0 ? columns()[column].row_bytes() : buffers.width();
  return {buffers.values() + begin * width, (end - begin) * width};
}

void BatchBuilder::Recount() {
  bytes_ = own_ids_.capacity() * sizeof(uint64_t);
  for (const auto& column : columns_) {
    bytes_ += column ? column->bytes() : 0;
  }
  for (const auto& scratch : scratch_) {
    bytes_ += scratch ? scratch->bytes() : 0;
  }
  charge_(0);
}

void BatchBuilder::Begin(size_t rows) {
  if (rows > capacity_) {
    Fail(ErrorKind::kUsage, rows, " samples do not fit a batch of ", capacity_);
  }
  sealed_ = false;
  rows_ = rows;
  part_begin_ = 0;
  id_ranges_.clear();
  ids_ = {};
  delete listed_ids_.exchange(nullptr);
  for (size_t index = 0; index < columns_.size(); ++index) {
    if (columns_[index].use_count() != 1) {
      columns_[index] = std::make_shared<ColumnBuffers>(columns()[index], given_[index]);
    }
  }
  Recount();
  // Copying the pointer orders what follows after the last keeper's reads.
  for (const auto& column : columns_) {
    std::shared_ptr(column)->Begin(room(), charge_);
  }
}

std::span<uint64_t> BatchBuilder::RoomForIds(size_t count) {
  if (const size_t most = std::max(count, room()); own_ids_.capacity() < most) {
    charge_((most - own_ids_.capacity()) * sizeof(uint64_t));
    own_ids_.reserve(most);
  }
  own_ids_.resize(count);
  ids_ = own_ids_;
  return own_ids_;
}

void BatchBuilder::BeginPart(size_t rows) {
  part_rows_ = rows;
  for (const auto& column : columns_) {
    column->BeginPart(rows, charge_);
  }
  for (size_t field = 0; rearranges_ && field < scratch_.size(); ++field) {
    if (scratch_[field]) {
      scratch_[field]->Begin(rows, charge_);
      scratch_[field]->BeginPart(rows, charge_);
    }
  }
}

void BatchBuilder::Permute(const Field& field, const ColumnBuffers& stored) {
  const Column& column = field.column;
  ColumnBuffers& out = *columns_[field.output];
  PermuteTensors(stored.values(), part_rows_, column.shape, field.permutation, stored.width(),
                 out.values() + part_begin_ * column.row_bytes());
  if (stored.mask(0) != nullptr) {
    std::copy_n(stored.mask(0), part_rows_, out.RequireMask(0, charge_) + part_begin_);
  }
  if (stored.mask(1) != nullptr) {
    PermuteTensors(reinterpret_cast<const std::byte*>(stored.mask(1)), part_rows_, column.shape,
                   field.permutation, 1,
                   reinterpret_cast<std::byte*>(out.RequireMask(1, charge_)) +
                       part_begin_ * column.row_values());
  }
}

void BatchBuilder::Rearrange() {
  std::vector<std::vector<const std::byte*>> stacks(columns_.size());
  for (size_t index = 0; index < scratch_.size(); ++index) {
    const Field& field = format_->fields[index];
    if (field.stack_position) {
      const uint8_t* valid = scratch_[index]->mask(0);
      if (valid != nullptr && CountOnes({valid, part_rows_}) < part_rows_) {
        RefuseNullInStack(field.column.name, columns()[field.output].name);
      }
      stacks[field.output].resize(columns()[field.output].row_values());
      stacks[field.output][*field.stack_position] = scratch_[index]->values();
    } else if (scratch_[index]) {
      Permute(field, *scratch_[index]);
    }
  }
  for (size_t index = 0; index < stacks.size(); ++index) {
    if (!stacks[index].empty()) {
      StackColumns(stacks[index], part_rows_, columns_[index]->width(),
                   columns_[index]->values() + part_begin_ * columns()[index].row_bytes());
    }
  }
}

void BatchBuilder::EndPart() {
  if (rearranges_) {
    Rearrange();
  }
  for (const auto& column : columns_) {
    column->EndPart();
  }
  part_begin_ += part_rows_;
}

void BatchBuilder::Seal() {
  payload_bytes_ = format_->delivers_samples ? 0 : rows_ * format_->sample_bytes;
  for (size_t index = 0; index < columns_.size(); ++index) {
    const ColumnBuffers& buffers = *columns_[index];
    payload_bytes_ += buffers.levels() == 0 && buffers.mask(0) != nullptr
                          ? CountOnes({buffers.mask(0), rows_}) * columns()[index].row_bytes()
                          : buffers.value_bytes();
  }
  sealed_ = true;
}

void BatchBuilder::SwapColumn(size_t column, std::shared_ptr<ColumnBuffers>& other) {
  columns_[column].swap(other);
  bytes_ += (columns_[column] ? columns_[column]->bytes() : 0) - other->bytes();
}

}  // namespace pqfeed
