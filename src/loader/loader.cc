#include "pqfeed/loader.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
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
  if (options.stride == 0) {
    Fail(ErrorKind::kUsage, "the stride must be at least 1");
  }
  return options;
}

size_t BatchRows(const DatasetInfo& dataset, const LoaderOptions& options) {
  return options.wrap_around ? options.batch_size
                             : std::clamp<uint64_t>(dataset.rows, 1, options.batch_size);
}

}  // namespace

class Loader::Impl {
 public:
  Impl(std::shared_ptr<Reader> source, LoaderOptions wanted)
      : reader(std::move(source)),
        options(Checked(std::move(wanted))),
        order(reader->dataset(), options),
        state(InitialState(reader->dataset(), options)),
        admission(reader->Admit({.batches = options.prefetch + 1,
                                 .batch_rows = BatchRows(reader->dataset(), options),
                                 .workers = options.workers})),
        prefetcher(*reader, order, options, BatchRows(reader->dataset(), options)) {}

  const std::shared_ptr<Reader> reader;
  const LoaderOptions options;
  Order order;
  LoaderState state;
  bool started = false;
  const std::shared_ptr<void> admission;
  Prefetcher prefetcher;
};

Loader::Loader(std::shared_ptr<Reader> reader, LoaderOptions options) {
  if (!reader) {
    Fail(ErrorKind::kUsage, "a loader needs a reader");
  }
  impl_ = std::make_unique<Impl>(std::move(reader), std::move(options));
}

Loader::~Loader() = default;

void Loader::StartEpoch(uint64_t epoch, uint64_t first_step) {
  impl_->prefetcher.Stop();
  impl_->order.SetEpoch(epoch);
  impl_->state.epoch = epoch;
  impl_->state.step = first_step;
  impl_->started = true;
  const uint64_t steps_left = steps() - std::min(first_step, steps());
  impl_->prefetcher.Start(first_step, CeilDiv(steps_left, impl_->options.stride));
}

std::shared_ptr<const Batch> Loader::Next() {
  if (!impl_->started) {
    Fail(ErrorKind::kUsage, "call StartEpoch or Resume before Next");
  }
  auto batch = impl_->prefetcher.Next();
  if (batch) {
    impl_->state.step += impl_->options.stride;
  }
  return batch;
}

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  return impl_->prefetcher.WaitFor(timeout);
}

void Loader::Cancel() { impl_->prefetcher.Cancel(); }

LoaderState Loader::state() const { return impl_->state; }

void Loader::Resume(const LoaderState& state) {
  CheckSameOrder(state, impl_->state);
  StartEpoch(state.epoch, state.step);
}

uint64_t Loader::steps() const { return impl_->order.steps(); }

uint64_t Loader::dropped_samples() const { return impl_->order.dropped_samples(); }

std::vector<WorkerStats> Loader::worker_stats() const { return impl_->prefetcher.worker_stats(); }

}  // namespace pqfeed
