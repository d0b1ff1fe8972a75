#include "pqfeed/loader.h"

#include <mutex>
#include <utility>

#include "base/fail.h"
#include "loader/advice.h"
#include "loader/cursor.h"
#include "loader/feed.h"
#include "loader/order.h"
#include "loader/prefetcher.h"
#include "loader/state.h"

namespace pqfeed {
namespace {

constexpr size_t kMostWorkers = 1024;
constexpr size_t kMostPrefetch = 65536;

LoaderOptions Checked(LoaderOptions options) {
  if (options.workers == 0 || options.workers > kMostWorkers) {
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
struct Engine {
  Engine(Reader& reader, Order wanted)
      : order(std::move(wanted)),
        start(order),
        feed(order.options().shuffle == Shuffle::kBlocks
                 ? MakeBlockFeed(reader, order, order.options())
                 : MakeDirectFeed(reader, order, order.options())),
        prefetcher(feed->batches(), order.options(), feed->supply()) {}

  Order order;
  const Cursor start;
  const std::unique_ptr<Feed> feed;
  Prefetcher prefetcher;
};

}  // namespace

class Loader::Impl {
 public:
  Impl(std::shared_ptr<Reader> source, LoaderOptions wanted)
      : reader(std::move(source)),
        options(Checked(std::move(wanted))),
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
    engine->prefetcher.Stop();
    engine->feed->Stop();
    engine->order.SetEpoch(epoch);
    cursor = engine->start.At(epoch, step);
    started = true;
    engine->feed->Start(step, cursor.batches_left());
    engine->prefetcher.Start(cursor.batches_left());
  }

  LoaderState WithPages(const Cursor& position) const {
    LoaderState state = position.state();
    state.pages = reader->HashOfPages(/*required=*/false);
    return state;
  }

  Cursor ResumePoint(const LoaderState& saved) const {
    CheckSamePages(saved, *reader);
    const Cursor point(reader->dataset(), options, saved);
    return saved.finished ? own.At(saved.epoch + 1, 0) : point;
  }

  const std::shared_ptr<Reader> reader;
  const LoaderOptions options;
  /// The consumer takes it only to replace the engine, which is null if that failed.
  mutable std::mutex engine_mutex;
  std::unique_ptr<Engine> engine;
  /// In the order that the options give, which a resumed epoch may not have.
  const Cursor own;
  Cursor cursor;
  bool started = false;
};

Loader::Loader(std::shared_ptr<Reader> reader, LoaderOptions options) {
  if (!reader) {
    Fail(ErrorKind::kUsage, "a loader needs a reader");
  }
  impl_ = std::make_unique<Impl>(std::move(reader), std::move(options));
  if (impl_->options.on_warning) {
    for (const std::string& message :
         AdviceOn(*impl_->reader, impl_->engine->order, impl_->options)) {
      impl_->options.on_warning(message);
    }
  }
}

Loader::~Loader() = default;

Demand Loader::DemandOf(const Reader& reader, const LoaderOptions& options) {
  const Order order(reader.dataset(), Checked(options));
  return options.shuffle == Shuffle::kBlocks ? BlockFeedDemand(reader, order, options)
                                             : DirectFeedDemand(order, options);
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
  auto batch = impl_->engine->prefetcher.Next();
  if (batch) {
    impl_->cursor.Advance();
  } else {
    impl_->cursor.Finish();
  }
  return batch;
}

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  return !impl_->started || impl_->engine->prefetcher.WaitFor(timeout);
}

void Loader::Cancel() {
  const std::lock_guard lock(impl_->engine_mutex);
  if (impl_->engine) {
    impl_->engine->prefetcher.Cancel();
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
  return impl_->engine ? impl_->engine->prefetcher.worker_stats() : std::vector<WorkerStats>();
}

}  // namespace pqfeed
