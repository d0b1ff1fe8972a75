#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "scan/routes.h"
#include "scan/row_copy.h"
#include "scan/strips.h"

namespace pqfeed {

/// A chunk of scalars, decoded whole into its place in a strip, for a shuffle to pick rows from.
/// Immutable once all of its pages have been added.
class ExpandedChunk {
 public:
  ExpandedChunk(std::shared_ptr<BufferPool::Lease> strip, StripPlace place, uint64_t rows,
                uint64_t row_bytes, std::shared_ptr<MemoryBudget> budget);

  /// Decodes the next page, as `column` would get it.
  void Add(const PageToCopy& page, Route route, const ColumnWriter& column);
  /// `runs` ascend.
  void Gather(std::span<const RowRun> runs, ColumnWriter& out, RouteTally& routes) const;
  /// Its share of the strip, and its mask.
  uint64_t bytes() const { return rows_ * row_bytes_ + valid_.size(); }

 private:
  /// The rows up to `end_row` came by this route.
  struct RoutedRows {
    uint64_t end_row = 0;
    Route route = Route::kInPlace;
  };

  /// Returns the bytes delivered.
  uint64_t GatherRows(std::span<const RowRun> runs, ColumnWriter& out) const;

  const std::shared_ptr<BufferPool::Lease> strip_;
  std::byte* const numbers_;
  const size_t stride_;
  const uint64_t rows_;
  const uint64_t row_bytes_;
  /// 0 for each null; empty if there is none.
  std::vector<uint8_t> valid_;
  Reservation valid_charge_;
  /// The rows added so far, and the route of the latest. Most chunks have no earlier ones.
  RoutedRows last_;
  std::vector<RoutedRows> earlier_;
};

}  // namespace pqfeed
