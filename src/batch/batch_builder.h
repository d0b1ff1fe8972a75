#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "base/id_range.h"
#include "batch/batch_format.h"
#include "batch/column_buffers.h"
#include "format/bytes.h"

namespace pqfeed {

/// The one implementation of Batch. It is filled in one part or several: first the sizes of the
/// variable columns, and then their values, so that everything is written once and in place.
/// ColumnWriters may write different rows at once; all else is for one thread at a time.
class BatchBuilder final : public Batch {
 public:
  /// The capacity of one that grows with its rows.
  static constexpr size_t kAnyRows = SIZE_MAX;

  BatchBuilder(std::shared_ptr<const BatchFormat> format, size_t capacity,
               std::span<const std::span<std::byte>> given = {});
  ~BatchBuilder() override;

  const std::vector<Column>& columns() const override { return format_->columns; }
  std::span<const uint64_t> ids() const override;
  size_t rows() const override { return rows_; }
  ColumnView column(size_t index) const override { return Delivered(index)->View(); }
  Bytes RowBytes(size_t column, size_t row) const override;
  uint64_t payload_bytes() const override { return payload_bytes_; }
  std::shared_ptr<const void> Keep(size_t column) const override { return Delivered(column); }

  const BatchFormat& format() const { return *format_; }
  size_t capacity() const { return capacity_; }
  /// What it has allocated.
  uint64_t bytes() const { return bytes_; }
  /// Called with what bytes() is about to be. It may throw.
  std::function<void(uint64_t bytes)> on_resize;
  /// For what belongs to the batch but is allocated elsewhere.
  const Charge& charge() const { return charge_; }

  /// Empties it. Its ids are then to be given in one of the next three ways.
  void Begin(size_t rows);
  std::vector<IdRange>& id_ranges() { return id_ranges_; }
  std::span<uint64_t> RoomForIds() { return RoomForIds(rows_); }
  std::span<uint64_t> RoomForIds(size_t count);
  /// They must last for as long as ids() may be called.
  void BorrowIds(std::span<const uint64_t> ids) { ids_ = ids; }

  /// Adds rows to the parts that are complete, in place of any other.
  void BeginPart(size_t rows);
  /// The number in the batch of the part's first row.
  uint64_t part_begin() const { return part_begin_; }
  /// Where a field is written. That is scratch for the part if the field is rearranged.
  ColumnBuffers& OfField(size_t field) const {
    return scratch_[field] ? *scratch_[field] : *columns_[format_->fields[field].output];
  }
  ColumnBuffers& OfColumn(size_t column) const { return *columns_[column]; }
  /// Also stacks and permutes.
  void EndPart();
  void Seal();

  /// Takes a column of a sealed batch, and leaves `other` in its place, which may be null.
  void SwapColumn(size_t column, std::shared_ptr<ColumnBuffers>& other);

 private:
  const std::shared_ptr<ColumnBuffers>& Delivered(size_t column) const;
  size_t room() const { return capacity_ == kAnyRows ? rows_ : capacity_; }
  void Recount();
  void Permute(const Field& field, const ColumnBuffers& stored);
  void Rearrange();

  const std::shared_ptr<const BatchFormat> format_;
  const size_t capacity_;
  std::vector<std::byte*> given_;
  std::vector<std::shared_ptr<ColumnBuffers>> columns_;
  std::vector<std::unique_ptr<ColumnBuffers>> scratch_;
  bool rearranges_ = false;
  size_t rows_ = 0;
  uint64_t part_begin_ = 0;
  uint64_t part_rows_ = 0;
  uint64_t payload_bytes_ = 0;
  bool sealed_ = false;
  uint64_t bytes_ = 0;
  const Charge charge_;

  std::vector<IdRange> id_ranges_;
  std::span<const uint64_t> ids_;
  std::vector<uint64_t> own_ids_;
  /// The ranges written out, once someone has asked.
  mutable std::atomic<std::vector<uint64_t>*> listed_ids_ = nullptr;
};

}  // namespace pqfeed
