#pragma once

#include <memory>

#include "engine/series.h"
#include "plan/order.h"

namespace pqfeed {

/// Makes a loader's steps. The source, the order and the queue outlive it.
class Feed : protected Series::Source {
 public:
  Feed(RowSource& source, const Order& order, JobQueue& queue,
       std::shared_ptr<const BatchFormat> format);

  Series& steps() { return steps_; }
  /// This process's next `batches` steps, from `first_step` of the order's epoch.
  virtual void Start(uint64_t first_step, uint64_t batches) = 0;
  /// After the queue has stopped, and before each Start.
  virtual void Stop() { steps_.Stop(); }

  /// For Series::Source::OnSamples, where they were read from files.
  void CountRead(size_t samples, uint64_t nanoseconds) const;

 protected:
  /// `row_cost` is in bytes that are copied in as much time.
  Series::Shape ShapeOfSteps(uint64_t row_cost) const;
  void OnFilled(const Fill::Request& request, Fill& fill, uint64_t nanoseconds) final;

  RowSource& source_;
  const Order& order_;
  JobQueue& queue_;
  Series steps_;
};

/// What the steps alone take.
Demand DemandOfSteps(const Order& order);

/// Reads each step straight into its batch.
std::unique_ptr<Feed> NewDirectFeed(RowSource& source, const Order& order, JobQueue& queue);

}  // namespace pqfeed
