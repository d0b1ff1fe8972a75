#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/buffer.h"
#include "base/memory_budget.h"
#include "catalog/records.h"
#include "pqfeed/batch.h"
#include "scan/list_buffers.h"
#include "scan/plan.h"

namespace pqfeed {

/// What every batch of one reader has in common.
struct BatchFormat {
  std::vector<Column> columns;
  std::vector<Field> fields;
  uint64_t sample_bytes = 0;
  bool delivers_samples = true;
  std::shared_ptr<MemoryBudget> budget;

  /// What a batch of this many rows is expected to take.
  uint64_t BytesFor(size_t rows) const;
  uint64_t VariableBytesFor(size_t rows) const;
};

/// The readers' implementation of Batch. While it is filled, each task has one writer at a time.
///
/// Fixed columns are written where they end up. A variable column cannot be, as a task does not
/// know how much those before it hold: each fills a part of its own, and Seal joins them. Seal also
/// stacks and permutes.
class BatchBuffers final : public Batch {
 public:
  BatchBuffers(std::shared_ptr<const BatchFormat> format, size_t capacity,
               std::span<const std::span<std::byte>> buffers);

  const std::vector<Column>& columns() const override { return format_->columns; }
  std::span<const uint64_t> ids() const override { return ids_; }
  ColumnView column(size_t index) const override;
  Bytes RowBytes(size_t column, size_t row) const override;
  uint64_t payload_bytes() const override { return payload_bytes_; }
  void LeaveBudget() override;
  std::shared_ptr<const void> Keep(size_t column) const override;

  bool MadeFor(const BatchFormat& format) const { return format_.get() == &format; }
  size_t capacity() const { return capacity_; }

  void Begin(std::span<const uint64_t> ids, Access access, BatchPlan plan);
  Access access() const { return access_; }
  const BatchPlan& plan() const { return plan_; }
  /// Forgets whatever an earlier try at this task wrote.
  void Reset(const Task& task);
  void Seal();

 private:
  friend class ColumnWriter;

  /// A byte for each row or value, set to ones when the first null of a fill is met.
  struct Mask {
    Buffer bytes;
    std::atomic<bool> in_use = false;
  };
  /// All the memory that a delivered column refers to.
  struct Memory {
    Buffer own_values;
    std::byte* values = nullptr;
    Mask rows;
    Mask items;
    std::optional<ListBuffers> lists;
  };
  struct FieldState {
    /// The column's own memory, unless the field is stacked or permuted.
    std::shared_ptr<Memory> memory;
    /// The parts after the first, and scratch for joining them.
    std::vector<ListBuffers> parts;
    std::optional<ListBuffers> spare;
  };

  std::shared_ptr<Memory> Allocate(const Column& column, std::span<std::byte> given) const;
  const Memory& Delivered(size_t column) const;
  ListBuffers& Part(size_t field, size_t part);
  uint8_t* Use(Mask& mask, uint64_t bytes_per_row);
  void Grow(uint64_t bytes);
  void SealLists(size_t field);
  void Permute(const Field& field, const Memory& stored);

  const std::shared_ptr<const BatchFormat> format_;
  const size_t capacity_;
  std::vector<std::span<std::byte>> given_;
  std::vector<std::shared_ptr<Memory>> columns_;
  std::vector<FieldState> fields_;
  std::vector<uint64_t> ids_;
  BatchPlan plan_;
  size_t parts_ = 1;
  Access access_ = Access::kSequential;
  uint64_t payload_bytes_ = 0;
  bool sealed_ = false;

  std::mutex mask_mutex_;
  std::mutex growth_mutex_;
  const Charge charge_ = [this](uint64_t bytes) { Grow(bytes); };
  const uint64_t variable_estimate_;
  uint64_t variable_bytes_ = 0;
  Reservation beyond_estimate_;
};

}  // namespace pqfeed
