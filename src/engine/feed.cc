#include "engine/feed.h"

#include <algorithm>
#include <utility>

namespace pqfeed {
namespace {

class DirectFeed final : public Feed {
 public:
  DirectFeed(RowSource& source, const Order& order, JobQueue& queue)
      : Feed(source, order, queue, source.format()) {}

  void Start(uint64_t first_step, uint64_t batches) override {
    first_step_ = first_step;
    const DatasetInfo& dataset = source_.dataset();
    std::unique_ptr<ReadAhead> ahead;
    if (order_.reads_forwards() && batches > 0) {
      ahead = source_.NewReadAhead(
          queue_, source_.WorkersAtOnce(order_.options().workers),
          [this, batches, told = uint64_t{0}](std::vector<IdRange>& ids) mutable {
            const uint64_t first = told;
            for (; told < std::min(batches, first + 256) && ids.size() < 4096; ++told) {
              order_.AppendIds(PlacesOf(told), ids);
            }
            return told > first;
          });
    }
    // A scattered row may cost a page, or a request.
    Series::Shape shape = ShapeOfSteps(
        dataset.sample_bytes + (order_.reads_forwards() ? 0 : dataset.columns.size() * kKiB));
    if (source_.blocks() || (!order_.reads_forwards() && !source_.reads_from_cache())) {
      shape.batches_per_job = 1;
    }
    steps_.Start(batches, shape, std::move(ahead));
    steps_.Allow(batches);
  }

 private:
  Places PlacesOf(uint64_t index) const { return order_.PlacesAfter(first_step_, index); }

  std::unique_ptr<Fill> NewFill() override { return source_.NewFill(queue_); }
  uint64_t RowsOf(uint64_t index) const override { return PlacesOf(index).size(); }
  void Describe(Fill::Request& request) override {
    order_.AppendIds(PlacesOf(request.index), request.batch->id_ranges());
    request.ids = request.batch->id_ranges();
    request.forwards = order_.reads_forwards();
  }
  void OnSamples(size_t samples, uint64_t nanoseconds) override { CountRead(samples, nanoseconds); }

  uint64_t first_step_ = 0;
};

std::shared_ptr<BatchPool> PoolOfSteps(const RowSource& source, const Order& order,
                                       std::shared_ptr<const BatchFormat> format) {
  auto pool = std::make_shared<BatchPool>(std::move(format), order.batch_rows(), source.budget());
  if (order.is_in_mix() && order.options().prefetch > 0) {
    pool->KeepAllThatReturn();
  }
  return pool;
}

}  // namespace

Feed::Feed(RowSource& source, const Order& order, JobQueue& queue,
           std::shared_ptr<const BatchFormat> format)
    : source_(source),
      order_(order),
      queue_(queue),
      steps_(*this, queue, PoolOfSteps(source, order, std::move(format))) {}

Series::Shape Feed::ShapeOfSteps(uint64_t row_cost) const {
  const LoaderOptions& options = order_.options();
  if (options.prefetch == 0) {
    return {.consumer = Series::Consumer::kAsksFirst, .workers = options.workers};
  }
  if (source_.imitates_dlio()) {
    return {.depth = options.prefetch, .kept = options.prefetch, .workers = options.workers};
  }
  return Series::ShapeFor(source_.WorkersAtOnce(options.workers), options.prefetch,
                          source_.format()->BytesFor(order_.batch_rows()),
                          order_.batch_rows() * row_cost, source_.FreeBytes());
}

void Feed::CountRead(size_t samples, uint64_t nanoseconds) const {
  JobQueue::CountSamples(samples);
  if (order_.options().on_samples) {
    order_.options().on_samples(samples, nanoseconds);
  }
}

void Feed::OnFilled(const Fill::Request& request, Fill& /*fill*/, uint64_t nanoseconds) {
  source_.CountDelivered(*request.batch);
  if (order_.options().on_batch) {
    order_.options().on_batch(nanoseconds);
  }
}

Demand DemandOfSteps(const Order& order) {
  return {.batches = order.options().prefetch + 1,
          .batch_rows = order.batch_rows(),
          .workers = order.options().workers};
}

std::unique_ptr<Feed> NewDirectFeed(RowSource& source, const Order& order, JobQueue& queue) {
  return std::make_unique<DirectFeed>(source, order, queue);
}

}  // namespace pqfeed
