#pragma once

#include <memory>

#include "loader/batch_source.h"
#include "loader/order.h"

namespace pqfeed {

/// How a loader's steps become batches. It holds its share of the reader's budget while it lives.
/// Start and Stop are called while no batch is being filled.
class Feed {
 public:
  virtual ~Feed() = default;

  virtual BatchSource& batches() = 0;
  virtual Supply supply() { return {}; }
  /// Batch i will be this process's i-th step from `first_step` in the order's epoch.
  virtual void Start(uint64_t first_step, uint64_t batches) = 0;
  virtual void Stop() = 0;
};

// The arguments must outlive the feed. Both throw kMemory if it does not fit the budget.

/// The reader fills each step's batch.
std::unique_ptr<Feed> MakeDirectFeed(Reader& reader, const Order& order,
                                     const LoaderOptions& options);
Demand DirectFeedDemand(const Order& order, const LoaderOptions& options);

/// The block shuffle: the places of some steps are read into a window, in pieces, and those steps'
/// batches are picked from it by a permutation of its rows.
std::unique_ptr<Feed> MakeBlockFeed(Reader& reader, const Order& order,
                                    const LoaderOptions& options);
Demand BlockFeedDemand(const Reader& reader, const Order& order, const LoaderOptions& options);

}  // namespace pqfeed
