#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/order.h"

namespace pqfeed {

/// Cuts a process's steps into windows. A window's rows are read forwards into memory, and its
/// steps' batches are then picked from there. Batches and windows count from the step given to
/// Start.
///
/// Two neighbouring windows may be prepared at a time. The const methods are thread-safe, and may
/// be called while another window is being prepared.
class Windows {
 public:
  virtual ~Windows() = default;

  /// In any epoch.
  virtual uint64_t most_rows() const = 0;
  virtual bool may_have_several() const = 0;
  /// There is one window, and it has the same rows in every epoch.
  virtual bool is_resident() const { return false; }
  /// AppendIds needs no Prepare.
  virtual bool knows_ids() const { return false; }
  /// The memory that it takes itself, for each row of a window that is prepared.
  virtual uint64_t bytes_per_row() const { return 0; }
  /// How many of a window's rows follow one another in a file, or lie as close as `density` says.
  virtual uint64_t rows_together() const { return UINT64_MAX; }
  /// The share of rows that a window takes where it reads.
  virtual double density() const = 0;

  virtual void Start(uint64_t first_step, uint64_t batches) = 0;
  virtual uint64_t WindowOf(uint64_t batch) const = 0;
  virtual uint64_t RowsOfWindow(uint64_t window) const = 0;
  virtual uint64_t RowsOfBatch(uint64_t batch) const = 0;

  virtual void Prepare(uint64_t window) = 0;
  /// Those of the window's rows [rows.begin, rows.end).
  virtual void AppendIds(uint64_t window, Places rows, std::vector<IdRange>& ids) const = 0;
  /// Which of its window's rows each of a batch's is.
  virtual void Pick(uint64_t batch, std::span<uint32_t> picks) const = 0;
};

// The order must outlive the result.

/// For Shuffle::kBlocks, where the windows are part of the order.
std::unique_ptr<Windows> BlockWindows(const Order& order);

/// A window of the block shuffle, of which the first `delivered` rows in its own order are meant.
struct BegunWindow {
  TablePermutation Shuffled(const Order& order) const;

  Places places;
  uint64_t delivered = 0;
};
/// Those that the rank's first steps draw on, whichever processes take them.
std::vector<BegunWindow> BegunWindows(const Order& order, uint64_t steps);

/// For any other order, which they do not change: each window has the samples of `steps` steps,
/// sorted. With `ramps`, the first ones are shorter, so that the first batch comes soon.
std::unique_ptr<Windows> SortedWindows(const Order& order, uint64_t steps, bool ramps);
/// One window with all of the order's samples.
std::unique_ptr<Windows> ResidentWindow(const Order& order);

/// What those two take for each row while they sort.
constexpr uint64_t kSortingBytes = 20;
/// The most rows that their windows can have.
uint64_t MostSortedRows(const DatasetInfo& dataset);

}  // namespace pqfeed
