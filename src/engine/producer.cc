#include "engine/producer.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "engine/window_feed.h"
#include "plan/advice.h"

namespace pqfeed {

namespace {

class OrderProducer final : public Producer {
 public:
  OrderProducer(RowSource& source, Order order, const Cursor& start)
      : order_(std::move(order)),
        start_(start),
        cursor_(start),
        source_(source),
        admission_(order_.options().shuffle == Shuffle::kBlocks
                       ? nullptr
                       : source.Admit(DemandOfSteps(order_))),
        queue_(order_.options().workers, /*reserves=*/true) {
    if (order_.options().shuffle == Shuffle::kBlocks) {
      ChooseFeed();
    }
  }
  ~OrderProducer() override { queue_.Stop(); }

  const Cursor& start() const override { return start_; }

  std::vector<std::string> Advice() const override {
    std::vector<std::string> advice = AdviceOn(order_, PlanScattered().amplification);
    if (const uint64_t needed = source_.MemoryNeeded({.batches = 0});
        needed > source_.budget()->limit()) {
      advice.push_back(
          Cat("the memory budget of ", FormatBudget(source_.budget()->limit()),
              " cannot hold a page of every column at once, so pages will be decoded many times; ",
              FormatBudget(needed), " would hold them"));
    }
    return advice;
  }

  void Start(const Cursor& from) override {
    ChooseFeed();
    Stop();
    order_.SetEpoch(from.epoch());
    cursor_ = from;
    feed_->Start(from.step(), from.batches_left());
  }

  bool WaitFor(std::chrono::nanoseconds timeout) override {
    if (!feed_) {
      Start(cursor_);
    }
    const bool ready = feed_->steps().WaitFor(timeout);
    if (!ready || !WindowsOverflowed()) {
      return ready;
    }
    Stop();
    {
      const std::lock_guard lock(feed_mutex_);
      feed_.reset();
    }
    ++overflows_;
    return false;
  }

  std::shared_ptr<const Batch> Next(Cursor& cursor) override {
    while (has_optional_windows_ && !WaitFor(std::chrono::hours(1))) {
    }
    auto batch = feed_->steps().Next();
    if (batch) {
      cursor_.Advance();
      cursor.Advance();
    }
    return batch;
  }

  void Cancel() override {
    const std::lock_guard lock(feed_mutex_);
    queue_.Cancel();
    if (feed_) {
      feed_->steps().WakeConsumer();
    }
  }

  std::vector<WorkerStats> worker_stats() override { return queue_.worker_stats(); }

 private:
  /// The way to read is chosen late, so that loaders that are made together share the memory.
  void ChooseFeed() {
    const std::lock_guard lock(feed_mutex_);
    if (!feed_ && order_.options().shuffle == Shuffle::kBlocks) {
      has_optional_windows_ = overflows_ == 0;
      feed_ = NewWindowFeed(source_, order_, queue_, BlockWindows(order_),
                            /*may_hold_two=*/has_optional_windows_);
    } else if (!feed_) {
      ScatteredPlan plan = PlanScattered();
      has_optional_windows_ = plan.windows != nullptr;
      feed_ = plan.windows ? NewWindowFeed(source_, order_, queue_, std::move(plan.windows))
                           : NewDirectFeed(source_, order_, queue_);
    }
  }

  /// Footers can understate rows. Windows that the order does not need then give way to smaller
  /// ones, and the block shuffle's two to one.
  bool WindowsOverflowed() {
    const std::exception_ptr failure = has_optional_windows_ ? feed_->steps().Failure() : nullptr;
    return failure && KindOf(failure) == ErrorKind::kMemory;
  }

  void Stop() {
    queue_.Stop();
    feed_->Stop();
    queue_.Reopen();
  }

  ScatteredPlan PlanScattered() const {
    std::optional<ScatteredMeans> means = source_.MeansToScatter();
    if (!means || order_.reads_forwards() || order_.options().shuffle == Shuffle::kBlocks) {
      return {};
    }
    means->room >>= std::min(2 * overflows_, 63);  // a quarter is left each time
    means->window_row_bytes = WindowBytesPerRow(source_);
    return pqfeed::PlanScattered(order_, *means);
  }

  Order order_;
  const Cursor start_;
  Cursor cursor_;
  RowSource& source_;
  const std::shared_ptr<void> admission_;
  JobQueue queue_;
  /// The consumer takes it only to replace the feed.
  std::mutex feed_mutex_;
  std::unique_ptr<Feed> feed_;
  bool has_optional_windows_ = false;
  /// How often the windows did not fit after all.
  int overflows_ = 0;
};

}  // namespace

std::unique_ptr<Producer> NewOrderProducer(Reader& reader, Order order, const Cursor& start) {
  return std::make_unique<OrderProducer>(RowSource::Of(reader), std::move(order), start);
}

}  // namespace pqfeed
