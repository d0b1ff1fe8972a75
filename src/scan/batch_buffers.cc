#include "scan/batch_buffers.h"

#include <algorithm>

#include "base/checked.h"
#include "catalog/outputs.h"
#include "format/kernels.h"
#include "scan/rearrange.h"

namespace pqfeed {
namespace {

/// Decoded into scratch memory, and moved to its column afterwards.
bool IsRearranged(const Field& field) {
  return field.stack_position.has_value() || !field.permutation.empty();
}

}  // namespace

uint64_t BatchFormat::VariableBytesFor(size_t rows) const {
  uint64_t per_row = sample_bytes;
  for (const Column& column : columns) {
    per_row -= column.is_fixed() ? std::min(per_row, column.row_bytes()) : 0;
  }
  for (const Column& column : columns) {
    per_row += column.offset_levels() * sizeof(int64_t);
  }
  // The parts, which grow by halves, and the joined copy.
  return CheckedMul(3 * per_row, rows);
}

uint64_t BatchFormat::BytesFor(size_t rows) const {
  uint64_t per_row = sizeof(uint64_t) + 2 * sizeof(RowRun);
  for (const Column& column : columns) {
    per_row += (column.is_fixed() ? column.row_bytes() : 0) + (column.nullable ? 1 : 0);
  }
  for (const Field& field : fields) {
    per_row += IsRearranged(field) ? field.column.row_bytes() : 0;
  }
  return CheckedAdd(CheckedMul(per_row, rows), VariableBytesFor(rows));
}

BatchBuffers::BatchBuffers(std::shared_ptr<const BatchFormat> format, size_t capacity,
                           std::span<const std::span<std::byte>> buffers)
    : format_(std::move(format)),
      capacity_(capacity),
      given_(buffers.begin(), buffers.end()),
      variable_estimate_(format_->VariableBytesFor(capacity)),
      beyond_estimate_(format_->budget) {
  if (!format_->delivers_samples) {
    return;
  }
  if (!buffers.empty() && buffers.size() != columns().size()) {
    Fail(ErrorKind::kUsage, buffers.size(), " buffers were given for ", columns().size(),
         " columns");
  }
  given_.resize(columns().size());
  for (size_t index = 0; index < columns().size(); ++index) {
    columns_.push_back(Allocate(columns()[index], given_[index]));
  }
  for (const Field& field : format_->fields) {
    fields_.push_back({IsRearranged(field) ? Allocate(field.column, {}) : nullptr});
  }
}

std::shared_ptr<BatchBuffers::Memory> BatchBuffers::Allocate(const Column& column,
                                                             std::span<std::byte> given) const {
  const uint64_t bytes = column.is_fixed() ? CheckedMul(column.row_bytes(), capacity_) : 0;
  if (!given.empty() && (!column.is_fixed() || given.size() < bytes)) {
    Fail(ErrorKind::kUsage, "a buffer of ", given.size(), " bytes cannot take ", capacity_,
         " rows of column '", column.name, "', which is ", column.TypeName());
  }
  auto memory = std::make_shared<Memory>();
  memory->own_values = Buffer(given.empty() ? bytes : 0);
  memory->values = given.empty() ? memory->own_values.data() : given.data();
  if (!column.is_fixed()) {
    memory->lists.emplace(column.offset_levels(), ByteWidth(column.dtype));
  }
  return memory;
}

const BatchBuffers::Memory& BatchBuffers::Delivered(size_t column) const {
  if (!format_->delivers_samples) {
    Fail(ErrorKind::kUsage, "this reader delivers no samples");
  }
  if (!sealed_ || column >= columns_.size()) {
    Fail(ErrorKind::kUsage, sealed_ ? "there is no such column" : "the batch is not filled");
  }
  return *columns_[column];
}

ColumnView BatchBuffers::column(size_t index) const {
  const Memory& memory = Delivered(index);
  const Column& column = columns()[index];
  ColumnView view;
  if (!memory.lists) {
    const auto mask = [](const Mask& of, size_t size) {
      return std::span(reinterpret_cast<const uint8_t*>(of.bytes.data()), of.in_use ? size : 0);
    };
    view.values = {memory.values, rows() * column.row_bytes()};
    view.valid = mask(memory.rows, rows());
    if (memory.items.in_use) {
      view.item_valid.push_back(mask(memory.items, rows() * column.row_values()));
    }
    return view;
  }
  const ListBuffers& lists = *memory.lists;
  view.values = lists.values();
  view.valid = lists.valid(0);
  for (size_t level = 0; level < lists.offset_levels(); ++level) {
    view.offsets.push_back(lists.offsets(level));
  }
  for (int level = 1; level <= column.ragged_depth; ++level) {
    if (!lists.valid(level).empty()) {
      view.item_valid.resize(column.ragged_depth);
      view.item_valid[level - 1] = lists.valid(level);
    }
  }
  return view;
}

Bytes BatchBuffers::RowBytes(size_t column, size_t row) const {
  const Memory& memory = Delivered(column);
  if (row >= rows()) {
    Fail(ErrorKind::kUsage, "there is no row ", row, " in a batch of ", rows());
  }
  if (!memory.lists) {
    const uint64_t row_bytes = columns()[column].row_bytes();
    const bool null = memory.rows.in_use && memory.rows.bytes.data()[row] == std::byte{0};
    return {memory.values + row * row_bytes, null ? 0 : row_bytes};
  }
  size_t begin = row;
  size_t end = row + 1;
  for (size_t level = 0; level < memory.lists->offset_levels(); ++level) {
    begin = memory.lists->offsets(level)[begin];
    end = memory.lists->offsets(level)[end];
  }
  const size_t width = ByteWidth(columns()[column].dtype);
  return memory.lists->values().subspan(begin * width, (end - begin) * width);
}

void BatchBuffers::LeaveBudget() {
  const std::lock_guard lock(growth_mutex_);
  beyond_estimate_.Resize(0);
}

std::shared_ptr<const void> BatchBuffers::Keep(size_t column) const {
  Delivered(column);
  return columns_[column];
}

void BatchBuffers::Begin(std::span<const uint64_t> ids, Access access, BatchPlan plan) {
  sealed_ = false;
  if (ids.data() != ids_.data()) {
    ids_.assign(ids.begin(), ids.end());
  }
  ids_.resize(ids.size());
  access_ = access;
  plan_ = std::move(plan);
  parts_ = plan_.tasks.empty() ? 1 : plan_.tasks.back().part + 1;

  for (size_t index = 0; index < fields_.size(); ++index) {
    if (!IsRearranged(format_->fields[index])) {
      fields_[index].memory.reset();
    }
  }
  for (size_t index = 0; index < columns_.size(); ++index) {
    std::shared_ptr<Memory>& memory = columns_[index];
    if (memory.use_count() > 1) {
      variable_bytes_ -= memory->items.bytes.size();
      variable_bytes_ -= memory->lists ? memory->lists->capacity_bytes() : 0;
      memory = Allocate(columns()[index], given_[index]);
    }
    // Copying the pointer orders what follows after the last keeper's reads.
    const std::shared_ptr<Memory> ours = memory;
    ours->rows.in_use = ours->items.in_use = false;
  }
  for (size_t index = 0; index < fields_.size(); ++index) {
    const Field& field = format_->fields[index];
    FieldState& state = fields_[index];
    if (!state.memory) {
      state.memory = columns_[field.output];
    }
    state.memory->rows.in_use = state.memory->items.in_use = false;
    if (state.memory->lists) {
      while (state.parts.size() + 1 < parts_) {
        state.parts.emplace_back(field.column.offset_levels(), ByteWidth(field.column.dtype));
      }
      state.memory->lists->Clear();
    }
  }
}

ListBuffers& BatchBuffers::Part(size_t field, size_t part) {
  return part == 0 ? *fields_[field].memory->lists : fields_[field].parts[part - 1];
}

void BatchBuffers::Reset(const Task& task) {
  for (size_t field = task.fields.begin; field < std::min(task.fields.end, fields_.size());
       ++field) {
    Memory& memory = *fields_[field].memory;
    if (memory.lists) {
      Part(field, task.part).Clear();
    }
    for (const auto& [mask, per_row] :
         {std::pair{&memory.rows, uint64_t{1}},
          std::pair{&memory.items, format_->fields[field].column.row_values()}}) {
      for (const RowRun& run : mask->in_use ? plan_.RunsOf(task) : std::span<const RowRun>{}) {
        std::fill_n(mask->bytes.data() + run.batch_row * per_row, run.rows * per_row, std::byte{1});
      }
    }
  }
}

uint8_t* BatchBuffers::Use(Mask& mask, uint64_t bytes_per_row) {
  if (!mask.in_use) {
    const std::lock_guard lock(mask_mutex_);
    if (!mask.in_use) {
      if (mask.bytes.size() == 0) {
        mask.bytes = Buffer(capacity_ * bytes_per_row);
      }
      std::fill_n(mask.bytes.data(), rows() * bytes_per_row, std::byte{1});
      mask.in_use = true;
    }
  }
  return reinterpret_cast<uint8_t*>(mask.bytes.data());
}

void BatchBuffers::Grow(uint64_t bytes) {
  const std::lock_guard lock(growth_mutex_);
  const uint64_t total = variable_bytes_ + bytes;
  beyond_estimate_.Resize(total - std::min(total, variable_estimate_));
  variable_bytes_ = total;
}

void BatchBuffers::SealLists(size_t field) {
  const Column& column = format_->fields[field].column;
  std::vector<ListBuffers*> parts;
  parts.reserve(parts_);
  for (size_t part = 0; part < parts_; ++part) {
    parts.push_back(&Part(field, part));
  }
  std::optional<ListBuffers>& spare = fields_[field].spare;
  if (!spare) {
    spare.emplace(column.offset_levels(), ByteWidth(column.dtype));
  }
  ListBuffers::Join(parts, *spare, charge_);
  if (column.nullable) {
    parts.front()->RequireMask(0, charge_);
  }
}

void BatchBuffers::Permute(const Field& field, const Memory& stored) {
  const Column& column = field.column;
  Memory& out = *columns_[field.output];
  PermuteTensors(stored.values, rows(), column.shape, field.permutation, ByteWidth(column.dtype),
                 out.values);
  if (stored.rows.in_use) {
    std::memcpy(Use(out.rows, 1), stored.rows.bytes.data(), rows());
  }
  if (stored.items.in_use) {
    Grow(out.items.bytes.size() == 0 ? stored.items.bytes.size() : 0);
    PermuteTensors(stored.items.bytes.data(), rows(), column.shape, field.permutation, 1,
                   reinterpret_cast<std::byte*>(Use(out.items, column.row_values())));
  }
}

void BatchBuffers::Seal() {
  std::vector<std::vector<const std::byte*>> stacks;
  for (size_t index = 0; index < fields_.size(); ++index) {
    const Field& field = format_->fields[index];
    const Memory& memory = *fields_[index].memory;
    if (memory.lists) {
      SealLists(index);
    } else if (field.stack_position) {
      if (memory.rows.in_use) {
        RefuseNullInStack(field.column.name, columns()[field.output].name);
      }
      stacks.resize(columns_.size());
      stacks[field.output].resize(columns()[field.output].row_values());
      stacks[field.output][*field.stack_position] = memory.values;
    } else if (!field.permutation.empty()) {
      Permute(field, memory);
    }
  }
  payload_bytes_ = format_->delivers_samples ? 0 : rows() * format_->sample_bytes;
  for (size_t index = 0; index < columns_.size(); ++index) {
    const Column& column = columns()[index];
    Memory& memory = *columns_[index];
    if (!stacks.empty() && !stacks[index].empty()) {
      StackColumns(stacks[index], rows(), ByteWidth(column.dtype), memory.values);
    }
    if (memory.lists) {
      payload_bytes_ += memory.lists->values().size();
    } else {
      const bool masked = column.nullable || memory.rows.in_use;
      payload_bytes_ +=
          (masked ? CountOnes({Use(memory.rows, 1), rows()}) : rows()) * column.row_bytes();
    }
  }
  sealed_ = true;
}

}  // namespace pqfeed
