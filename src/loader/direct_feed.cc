#include "loader/feed.h"
#include "loader/line_reader.h"

namespace pqfeed {
namespace {

class DirectFeed final : public Feed {
 public:
  DirectFeed(Reader& reader, const Order& order, const LoaderOptions& options)
      : order_(order),
        admission_(reader.Admit(DirectFeedDemand(order, options))),
        steps_(reader, order, order.batch_rows(), options.workers) {}

  BatchSource& batches() override { return steps_; }
  void Start(uint64_t first_step, uint64_t batches) override {
    steps_.Start(batches, [this, first_step](uint64_t index) {
      return order_.PlacesAt(order_.turns().After(first_step, index));
    });
  }
  void Stop() override { steps_.Stop(); }

 private:
  const Order& order_;
  const std::shared_ptr<void> admission_;
  LineReader steps_;
};

}  // namespace

std::unique_ptr<Feed> MakeDirectFeed(Reader& reader, const Order& order,
                                     const LoaderOptions& options) {
  return std::make_unique<DirectFeed>(reader, order, options);
}

Demand DirectFeedDemand(const Order& order, const LoaderOptions& options) {
  return {.batches = options.prefetch + 1,
          .batch_rows = order.batch_rows(),
          .workers = options.workers};
}

}  // namespace pqfeed
