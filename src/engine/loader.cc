#include "pqfeed/loader.h"

#include <mutex>
#include <utility>

#include "engine/demand.h"
#include "engine/recipe_producer.h"
#include "engine/sources.h"
#include "engine/window_feed.h"
#include "plan/state.h"

namespace pqfeed {

class Loader::Impl {
 public:
  Impl(Mixture sources, LoaderOptions wanted)
      : options(CheckedFor(sources, std::move(wanted))),
        mix(WeighedByRows(std::move(sources))),
        producer(NewProducer(nullptr)),
        own(producer->start()),
        cursor(own) {}

  /// For the order of a state that has been checked, or with null for the options' own.
  std::unique_ptr<Producer> NewProducer(const LoaderState* state) const {
    if (IsRecipe(mix, options)) {
      return NewRecipeProducer(mix, state != nullptr
                                        ? MixOrder(mix, options, state->epoch, state->history)
                                        : MixOrder(mix, options, 1, {}));
    }
    Reader& reader = *mix.sources[0].reader;
    const LoaderOptions plain = WithSubset(options, mix);
    Order order = state != nullptr ? OrderToResume(reader.dataset(), plain, *state)
                                   : Order(reader.dataset(), plain);
    const Cursor start = state != nullptr ? Cursor(order, *state) : Cursor(order);
    return NewOrderProducer(reader, std::move(order), start);
  }

  bool Reads(const LoaderState& order) const {
    return producer && HaveSameOrder(producer->start().state(), order);
  }

  void Start(const LoaderState& place, bool is_own_order) {
    started = false;
    if (!Reads(place)) {
      const std::lock_guard lock(producer_mutex);
      producer.reset();  // first, since the budget may not hold both
      producer = NewProducer(is_own_order ? nullptr : &place);
    }
    const Cursor from = producer->start().At(place);
    producer->Start(from);
    cursor = from;
    started = true;
  }

  LoaderState WithPages(const Cursor& position) const {
    LoaderState state = position.state();
    state.pages = HashOfPages(mix, /*required=*/false);
    return state;
  }

  Cursor ResumePoint(std::span<const LoaderState> saved) const {
    const Cursor point = CheckAndResume(mix, options, saved);
    return point.finished() ? own.At(point.epoch() + 1, 0) : point;
  }

  const LoaderOptions options;
  const Mixture mix;
  /// The consumer takes it only to replace the producer, which is null if that failed.
  mutable std::mutex producer_mutex;
  std::unique_ptr<Producer> producer;
  /// In the order that the options give, which a resumed epoch may not have.
  const Cursor own;
  Cursor cursor;
  bool started = false;
};

Loader::Loader(std::shared_ptr<Reader> reader, LoaderOptions options) {
  Mixture alone{.sources = {{.reader = std::move(reader),
                             .subset = std::move(options.subset),
                             .selection = std::move(options.selection)}}};
  impl_ = std::move(Loader(std::move(alone), std::move(options)).impl_);
}

Loader::Loader(Mixture mix, LoaderOptions options) {
  if (options.subset || options.selection) {
    Fail(ErrorKind::kUsage, "in a mix, each source has a subset or a selection of its own");
  }
  impl_ = std::make_unique<Impl>(std::move(mix), std::move(options));
  if (impl_->options.on_warning) {
    for (const std::string& message : impl_->producer->Advice()) {
      impl_->options.on_warning(message);
    }
  }
}

Loader::~Loader() = default;

Demand DemandOf(Reader& reader, const LoaderOptions& options) {
  const RowSource& source = RowSource::Of(reader);
  const Mixture alone{
      .sources = {{.reader = std::shared_ptr<Reader>(std::shared_ptr<void>(), &reader)}}};
  const Order order(source.dataset(), CheckedFor(alone, options));
  Demand demand = DemandOfSteps(order);
  demand.window_bytes =
      options.shuffle == Shuffle::kBlocks ? BytesOfWindows(source, order, *BlockWindows(order)) : 0;
  return demand;
}

void Loader::StartEpoch(uint64_t epoch, uint64_t first_step) {
  impl_->Start(impl_->own.At(epoch, first_step).state(), /*is_own_order=*/true);
}

std::shared_ptr<const Batch> Loader::Next() {
  if (!impl_->started) {
    Fail(ErrorKind::kUsage, "call StartEpoch or Resume before Next");
  }
  auto batch = impl_->producer->Next(impl_->cursor);
  if (!batch) {
    impl_->cursor.Finish();
  }
  return batch;
}

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  return !impl_->started || impl_->producer->WaitFor(timeout);
}

void Loader::Cancel() {
  const std::lock_guard lock(impl_->producer_mutex);
  if (impl_->producer) {
    impl_->producer->Cancel();
  }
}

LoaderState Loader::state() const { return impl_->WithPages(impl_->cursor); }

LoaderState Loader::StateAt(uint64_t epoch, uint64_t step) const {
  return impl_->WithPages(impl_->own.At(epoch, step));
}

LoaderState Loader::ResumePoint(std::span<const LoaderState> saved) const {
  return impl_->WithPages(impl_->ResumePoint(saved));
}

void Loader::Resume(std::span<const LoaderState> saved) {
  // A mere move within the order that is being read needs no new order to check it against.
  if (saved.size() == 1 && impl_->Reads(saved[0]) && saved[0].rank == impl_->options.rank &&
      saved[0].pages == 0 && !saved[0].finished) {
    return impl_->Start(saved[0], /*is_own_order=*/false);
  }
  impl_->Start(impl_->ResumePoint(saved).state(), /*is_own_order=*/false);
}

uint64_t Loader::steps() const { return impl_->cursor.steps(); }

uint64_t Loader::dropped_samples() const { return impl_->cursor.dropped_samples(); }

std::vector<WorkerStats> Loader::worker_stats() const {
  const std::lock_guard lock(impl_->producer_mutex);
  return impl_->producer ? impl_->producer->worker_stats() : std::vector<WorkerStats>();
}

const Cursor& CursorOf(const Loader& loader) { return loader.impl_->cursor; }

}  // namespace pqfeed
