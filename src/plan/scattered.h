#pragma once

#include <memory>

#include "base/storage_costs.h"
#include "plan/windows.h"

namespace pqfeed {

/// What a loader has to work with.
struct ScatteredMeans {
  /// The memory that it may use for windows, or for pages.
  uint64_t room = 0;
  /// What a window takes for each row, and what keeping all pages of the dataset would take.
  uint64_t window_row_bytes = 0;
  uint64_t all_pages_bytes = 0;
  StorageCosts costs;
};

struct ScatteredPlan {
  /// Null if each batch is best filled from the pages.
  std::unique_ptr<Windows> windows;
  /// About how many times the stored bytes of its samples an epoch decodes.
  double amplification = 1;
};

/// Chooses how to read an order whose steps take samples from all over the dataset, by the bytes
/// that each way would decode and copy in an epoch.
ScatteredPlan PlanScattered(const Order& order, const ScatteredMeans& means);

}  // namespace pqfeed
