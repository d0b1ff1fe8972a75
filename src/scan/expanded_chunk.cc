#include "scan/expanded_chunk.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/units.h"
#include "format/kernels.h"
#include "scan/with_width.h"

namespace pqfeed {

ExpandedChunk::ExpandedChunk(std::shared_ptr<BufferPool::Lease> strip, StripPlace place,
                             uint64_t rows, uint64_t row_bytes,
                             std::shared_ptr<MemoryBudget> budget)
    : strip_(std::move(strip)),
      numbers_(strip_->span().data() + place.offset),
      stride_(place.stride),
      rows_(rows),
      row_bytes_(row_bytes),
      valid_charge_(std::move(budget)) {}

void ExpandedChunk::Add(const PageToCopy& page, Route route, const ColumnWriter& column) {
  const uint64_t first_row = last_.end_row;
  const uint32_t rows = page.page.rows.rows;
  // Less than CopyToBatch would take past the processor's cache.
  const auto step = static_cast<uint32_t>(CeilDiv(8 * kKiB, row_bytes_));
  std::vector<std::byte> block(step * row_bytes_);
  WithWidth(row_bytes_, [&](auto width) {
    for (uint32_t begin = 0; begin < rows; begin += step) {
      const uint32_t end = std::min(rows, begin + step);
      DecodeScalars(page, begin, end, column, block.data());
      const std::byte* const source = block.data();
      std::byte* const target = numbers_ + (first_row + begin) * stride_;
      for (size_t row = 0, count = end - begin, apart = stride_; row < count; ++row) {
        std::memcpy(target + row * apart, source + row * width, width);
      }
    }
  });
  if (const std::vector<uint8_t>& valid = page.page.rows.valid; !valid.empty()) {
    valid_charge_.Resize(rows_);
    valid_.resize(rows_, 1);
    std::ranges::copy(valid, &valid_[first_row]);
  }
  if (first_row > 0 && last_.route != route) {
    earlier_.push_back(last_);
  }
  last_ = {first_row + rows, route};
}

void ExpandedChunk::Gather(std::span<const RowRun> runs, ColumnWriter& out,
                           RouteTally& routes) const {
  for (const auto [end_row, route] : earlier_) {
    const auto end = std::ranges::lower_bound(runs, end_row, {}, &RowRun::first);
    routes.Add(route, GatherRows({runs.begin(), end}, out));
    runs = {end, runs.end()};
  }
  routes.Add(last_.route, GatherRows(runs, out));
}

uint64_t ExpandedChunk::GatherRows(std::span<const RowRun> runs, ColumnWriter& out) const {
  const std::byte* const numbers = numbers_;
  const size_t stride = stride_;
  const std::span<const uint8_t> valid = valid_;
  uint64_t rows = 0;
  // Captured by value, since the compiler must assume that a store of bytes changes anything else.
  WithWidth(out.row_bytes(), [=, &rows, column = out.Row(0)](auto width) {
    // Many are a miss in the processor's cache, so they are asked for side by side.
    constexpr size_t kAhead = 24;
    const auto ask = [=](const RowRun& run) {
      __builtin_prefetch(numbers + run.first * stride);
      __builtin_prefetch(column + run.batch_row * width);
      if (!valid.empty()) {
        __builtin_prefetch(&valid[run.first]);
      }
    };
    std::ranges::for_each(runs.first(std::min(kAhead, runs.size())), ask);
    uint64_t count = 0;
    for (size_t index = 0; index < runs.size(); ++index) {
      if (index + kAhead < runs.size()) {
        ask(runs[index + kAhead]);
      }
      const RowRun run = runs[index];
      for (uint64_t row = 0; row < run.rows; ++row) {
        std::memcpy(column + (run.batch_row + row) * width, numbers + (run.first + row) * stride,
                    width);
      }
      count += run.rows;
    }
    rows = count;
  });
  if (valid.empty() || out.field().fill) {
    return rows * out.row_bytes();
  }
  for (const RowRun& run : runs) {
    const auto mask = valid.subspan(run.first, run.rows);
    if (const size_t present = run.rows == 1 ? mask[0] : CountOnes(mask); present < run.rows) {
      out.MarkNullValues(run.batch_row, mask);
      rows -= run.rows - present;
    }
  }
  return rows * out.row_bytes();
}

}  // namespace pqfeed
