#include "pqfeed/loader.h"

#include <mutex>
#include <utility>

#include "base/fail.h"
#include "engine/demand.h"
#include "engine/window_feed.h"
#include "plan/advice.h"
#include "plan/cursor.h"
#include "plan/state.h"

namespace pqfeed {
namespace {

constexpr size_t kMostWorkers = 1024;
constexpr size_t kMostPrefetch = 65536;

LoaderOptions Checked(const RowSource& source, LoaderOptions options) {
  options.workers = options.workers == 0 ? source.DefaultWorkers() : options.workers;
  if (options.workers > kMostWorkers) {
    Fail(ErrorKind::kUsage, "the number of workers must be from 1 to ", kMostWorkers, ", not ",
         options.workers);
  }
  if (options.prefetch > kMostPrefetch) {
    Fail(ErrorKind::kUsage, "at most ", kMostPrefetch, " batches can be read ahead, not ",
         options.prefetch);
  }
  return options;
}

/// All that reads one order.
class Engine {
 public:
  Engine(RowSource& source, Order wanted)
      : order(std::move(wanted)),
        start(order),
        source_(source),
        admission_(order.options().shuffle == Shuffle::kBlocks
                       ? nullptr
                       : source.Admit(DemandOfSteps(order))),
        queue_(order.options().workers, /*reserves=*/true) {
    if (order.options().shuffle == Shuffle::kBlocks) {
      feed_ = NewWindowFeed(source, order, queue_, BlockWindows(order));
    }
  }
  ~Engine() { queue_.Stop(); }

  std::vector<std::string> Advice() const {
    std::vector<std::string> advice = AdviceOn(order, PlanScattered().amplification);
    if (const uint64_t needed = source_.MemoryNeeded({.batches = 0});
        needed > source_.budget()->limit()) {
      advice.push_back(
          Cat("the memory budget of ", FormatBudget(source_.budget()->limit()),
              " cannot hold a page of every column at once, so pages will be decoded many times; ",
              FormatBudget(needed), " would hold them"));
    }
    return advice;
  }

  /// The way to read is chosen late, so that loaders that are made together share the memory.
  void ChooseFeed() {
    if (!feed_) {
      ScatteredPlan plan = PlanScattered();
      has_optional_windows_ = plan.windows != nullptr;
      feed_ = plan.windows ? NewWindowFeed(source_, order, queue_, std::move(plan.windows))
                           : NewDirectFeed(source_, order, queue_);
    }
  }

  /// Footers can understate rows. Windows that the order does not need then give way to smaller
  /// ones.
  bool WindowsOverflowed() {
    const std::exception_ptr failure = has_optional_windows_ ? feed_->steps().Failure() : nullptr;
    return failure && KindOf(failure) == ErrorKind::kMemory;
  }
  void ShrinkWindows() {
    Stop();
    feed_.reset();
    room_divisor_ *= 4;
    ChooseFeed();
  }
  bool has_optional_windows() const { return has_optional_windows_; }

  void Stop() {
    queue_.Stop();
    feed_->Stop();
    queue_.Reopen();
  }

  void Cancel() {
    queue_.Cancel();
    if (feed_) {
      feed_->steps().WakeConsumer();
    }
  }

  Feed& feed() { return *feed_; }
  std::vector<WorkerStats> worker_stats() { return queue_.worker_stats(); }

  Order order;
  const Cursor start;

 private:
  ScatteredPlan PlanScattered() const {
    std::optional<ScatteredMeans> means = source_.MeansToScatter();
    if (!means || order.reads_forwards() || order.options().shuffle == Shuffle::kBlocks) {
      return {};
    }
    means->room /= room_divisor_;
    means->window_row_bytes = WindowBytesPerRow(source_);
    return pqfeed::PlanScattered(order, *means);
  }

  RowSource& source_;
  const std::shared_ptr<void> admission_;
  JobQueue queue_;
  std::unique_ptr<Feed> feed_;
  bool has_optional_windows_ = false;
  uint64_t room_divisor_ = 1;
};

}  // namespace

class Loader::Impl {
 public:
  Impl(const std::shared_ptr<Reader>& source, LoaderOptions wanted)
      : reader(source, &RowSource::Of(*source)),
        options(Checked(*reader, std::move(wanted))),
        engine(std::make_unique<Engine>(*reader, Order(reader->dataset(), options))),
        own(engine->start),
        cursor(own) {}

  bool Reads(const LoaderState& order) const {
    return engine && HaveSameOrder(engine->start.state(), order);
  }

  /// The old engine goes first, since the budget may not hold both.
  void Switch(Order order) {
    const std::lock_guard lock(engine_mutex);
    started = false;
    engine.reset();
    engine = std::make_unique<Engine>(*reader, std::move(order));
  }

  void Start(uint64_t epoch, uint64_t step) {
    {
      const std::lock_guard lock(engine_mutex);
      engine->ChooseFeed();
    }
    engine->Stop();
    engine->order.SetEpoch(epoch);
    cursor = engine->start.At(epoch, step);
    started = true;
    engine->feed().Start(step, cursor.batches_left());
  }

  bool WaitFor(std::chrono::nanoseconds timeout) {
    const bool ready = engine->feed().steps().WaitFor(timeout);
    if (!ready || !engine->WindowsOverflowed()) {
      return ready;
    }
    {
      const std::lock_guard lock(engine_mutex);
      started = false;
      engine->ShrinkWindows();
    }
    Start(cursor.epoch(), cursor.step());
    return false;
  }

  LoaderState WithPages(const Cursor& position) const {
    LoaderState state = position.state();
    state.pages = reader->HashOfPages(/*required=*/false);
    return state;
  }

  Cursor ResumePoint(const LoaderState& saved) const {
    CheckSamePages(saved, reader->dataset(),
                   [&] { return reader->HashOfPages(/*required=*/true); });
    const Cursor point(reader->dataset(), options, saved);
    return saved.finished ? own.At(saved.epoch + 1, 0) : point;
  }

  const std::shared_ptr<RowSource> reader;
  const LoaderOptions options;
  /// The consumer takes it only to replace the engine, which is null if that failed.
  mutable std::mutex engine_mutex;
  std::unique_ptr<Engine> engine;
  /// In the order that the options give, which a resumed epoch may not have.
  const Cursor own;
  Cursor cursor;
  bool started = false;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): it shares the ownership
Loader::Loader(std::shared_ptr<Reader> reader, LoaderOptions options) {
  if (!reader) {
    Fail(ErrorKind::kUsage, "a loader needs a reader");
  }
  impl_ = std::make_unique<Impl>(reader, std::move(options));
  if (impl_->options.on_warning) {
    for (const std::string& message : impl_->engine->Advice()) {
      impl_->options.on_warning(message);
    }
  }
}

Loader::~Loader() = default;

Demand DemandOf(Reader& reader, const LoaderOptions& options) {
  const RowSource& source = RowSource::Of(reader);
  const Order order(source.dataset(), Checked(source, options));
  Demand demand = DemandOfSteps(order);
  demand.window_bytes =
      options.shuffle == Shuffle::kBlocks ? BytesOfWindows(source, order, *BlockWindows(order)) : 0;
  return demand;
}

void Loader::StartEpoch(uint64_t epoch, uint64_t first_step) {
  if (!impl_->Reads(impl_->own.state())) {
    impl_->Switch(Order(impl_->reader->dataset(), impl_->options));
  }
  impl_->Start(epoch, first_step);
}

std::shared_ptr<const Batch> Loader::Next() {
  if (!impl_->started) {
    Fail(ErrorKind::kUsage, "call StartEpoch or Resume before Next");
  }
  while (impl_->engine->has_optional_windows() && !impl_->WaitFor(std::chrono::hours(1))) {
  }
  auto batch = impl_->engine->feed().steps().Next();
  if (batch) {
    impl_->cursor.Advance();
  } else {
    impl_->cursor.Finish();
  }
  return batch;
}

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  return !impl_->started || impl_->WaitFor(timeout);
}

void Loader::Cancel() {
  const std::lock_guard lock(impl_->engine_mutex);
  if (impl_->engine) {
    impl_->engine->Cancel();
  }
}

LoaderState Loader::state() const { return impl_->WithPages(impl_->cursor); }

LoaderState Loader::StateAt(uint64_t epoch, uint64_t step) const {
  return impl_->WithPages(impl_->own.At(epoch, step));
}

LoaderState Loader::ResumePoint(const LoaderState& saved) const {
  return impl_->WithPages(impl_->ResumePoint(saved));
}

void Loader::Resume(const LoaderState& state) {
  // A mere move within the order that is being read needs no new order to check it against.
  if (impl_->Reads(state) && state.pages == 0 && !state.finished && !state.ended_early) {
    return impl_->Start(state.epoch, state.step);
  }
  const Cursor point = impl_->ResumePoint(state);
  if (!impl_->Reads(point.state())) {
    impl_->Switch(OrderToResume(impl_->reader->dataset(), impl_->options, point.state()));
  }
  impl_->Start(point.epoch(), point.step());
}

uint64_t Loader::steps() const { return impl_->cursor.steps(); }

uint64_t Loader::dropped_samples() const { return impl_->cursor.dropped_samples(); }

std::vector<WorkerStats> Loader::worker_stats() const {
  const std::lock_guard lock(impl_->engine_mutex);
  return impl_->engine ? impl_->engine->worker_stats() : std::vector<WorkerStats>();
}

}  // namespace pqfeed
