#include "plan/scattered.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"

namespace pqfeed {
namespace {

/// What finding one value in a page that is kept costs, in bytes that are copied in as much time.
constexpr double kBytesPerSeek = 512;
constexpr double kBytesPerLookUp = 3;
/// Where a window needs more than this many times its size, the first batch would be long in
/// coming.
constexpr double kLongestFirstPass = 16;

double Real(uint64_t number) { return static_cast<double>(number); }

}  // namespace

ScatteredPlan PlanScattered(const Order& order, const ScatteredMeans& means) {
  const DatasetInfo& dataset = order.dataset();
  const uint64_t steps = order.turns().Count(0, order.steps());
  if (steps == 0 || dataset.stored_bytes == 0) {
    return {};
  }
  const double columns = Real(dataset.columns.size());
  const double row_bytes = Real(dataset.stored_bytes) / Real(dataset.rows);
  const double decoded_bytes = Real(means.window_row_bytes);
  const double rows = Real(steps * order.batch_rows());
  const double spanned = order.samples().whole() ? Real(dataset.stored_bytes)
                                                 : row_bytes * Real(order.samples().span().size());
  // A row needs its dictionary too, which may hold all of its group's values.
  double bytes_for_row = std::max(Real(dataset.page_bytes + dataset.dictionary_bytes), row_bytes);
  if (dataset.dictionary_bytes == 0 && dataset.codecs == std::vector<std::string>{"none"}) {
    bytes_for_row = std::min(bytes_for_row, row_bytes + columns * Real(means.costs.gap_bytes));
  }
  const auto touched = [&](double count) {
    return -spanned * std::expm1(-count * bytes_for_row / spanned);
  };
  const auto amplification = [&](double bytes) { return bytes / (rows * row_bytes); };

  // Keeping a part of the pages is little help: batches pass through them in turn, and so evict
  // each just before it is wanted.
  const bool pages_fit = Real(means.all_pages_bytes) * touched(Real(order.rows())) <=
                         Real(means.room) * Real(dataset.stored_bytes);
  const double from_pages =
      pages_fit ? touched(rows) : Real(steps) * touched(Real(order.batch_rows()));
  // What a row gains in decoding comes from a dictionary as a rule, which is then not in the
  // processor's cache.
  const double looked_up = std::max(decoded_bytes - row_bytes, 0.0);
  const double direct =
      from_pages + rows * (columns * kBytesPerSeek + decoded_bytes + kBytesPerLookUp * looked_up);
  ScatteredPlan plan{.amplification = pages_fit ? 1 : amplification(from_pages)};

  const uint64_t most_rows = MostSortedRows(dataset);
  const uint64_t sorted_row_bytes = means.window_row_bytes + kSortingBytes;
  const uint64_t resident_row_bytes =
      order.samples().subset() == nullptr ? means.window_row_bytes : sorted_row_bytes;
  if (order.rows() <= std::min(means.room / resident_row_bytes, most_rows)) {
    const double resident =
        touched(Real(order.rows())) + (Real(order.rows()) + rows) * decoded_bytes;
    if (resident < direct) {
      return {ResidentWindow(order)};
    }
  }
  uint64_t window_steps = std::min(means.room / sorted_row_bytes, most_rows) / order.batch_rows();
  const bool ramps = touched(std::min(rows, Real(window_steps * order.batch_rows()))) >
                     kLongestFirstPass * Real(means.room);
  if (window_steps < steps || ramps) {
    window_steps /= order.options().prefetch > 0 ? 2 : 1;
  }
  if (window_steps < 2) {
    return plan;
  }
  const uint64_t windows = CeilDiv(steps, window_steps);
  window_steps = CeilDiv(steps, windows);
  const double passes = Real(windows) * touched(Real(window_steps * order.batch_rows()));
  if (passes + 2 * rows * decoded_bytes < direct) {
    return {SortedWindows(order, window_steps, ramps), windows == 1 ? 1 : amplification(passes)};
  }
  return plan;
}

}  // namespace pqfeed
