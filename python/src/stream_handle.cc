#include "stream_handle.h"

#include <nanobind/stl/optional.h>

#include <chrono>
#include <mutex>
#include <optional>

#include "arrays.h"
#include "base/fail.h"
#include "engine/sources.h"

namespace pqfeed::python {

struct StreamHandle::Part {
  /// Sizing the batches may read rows.
  static std::shared_ptr<Part> Make(const Mixture& mix, const LoaderOptions& options) {
    std::shared_ptr<Part> part;
    Interruptibly([&] { part = std::make_shared<Part>(mix, options); });
    return part;
  }

  Part(const Mixture& mix, const LoaderOptions& options)
      : loader(mix, CollectingWarnings(options)),
        delivers_samples(DeliversSamples(mix.sources[0].reader->kind())),
        learns(RanksMoveApart(options)) {}

  LoaderOptions CollectingWarnings(LoaderOptions options) {
    options.on_warning = [this](const std::string& message) { warnings.push_back(message); };
    return options;
  }

  void Seek(const Cursor& place) {
    if (!is_reading || !CursorOf(loader).IsWith(place)) {
      is_reading = false;
      loader.Resume(place.state());
      is_reading = true;
    }
  }

  /// Empty if the batch is not there yet, and null if there is none.
  std::optional<std::shared_ptr<const Batch>> Poll(const Cursor& place) {
    if (const Cursor& reached = CursorOf(loader);
        learns && is_reading && place.step() >= reached.steps() &&
        reached.At(reached.epoch(), place.step()).IsWith(place)) {
      return nullptr;
    }
    Seek(place);
    if (!loader.WaitFor(std::chrono::milliseconds(50))) {
      return std::nullopt;
    }
    is_reading = false;  // so that after an error, asking again reads the batch again
    auto batch = loader.Next();
    is_reading = true;
    return batch;
  }

  std::vector<std::string> warnings;
  Loader loader;
  const bool delivers_samples;
  const bool learns;
  /// Taken only with the GIL released.
  std::mutex mutex;
  bool is_reading = false;
};

StreamHandle::StreamHandle(const Mixture& mix, const LoaderOptions& options)
    : StreamHandle(Part::Make(mix, options)) {}

StreamHandle::StreamHandle(const std::shared_ptr<Part>& part) : part_(*part), owner_(part) {}

const std::vector<std::string>& StreamHandle::warnings() const { return part_.warnings; }

void StreamHandle::Seek(const Cursor& place) {
  if (!place.at_end()) {
    WithoutGil([&] {
      const std::lock_guard lock(part_.mutex);
      part_.Seek(place);
    });
  }
}

nb::object StreamHandle::Poll(const Cursor& place, bool wants_ids) {
  if (place.at_end()) {
    Fail(ErrorKind::kUsage, "there is no step ", place.step(), ": the epoch has ", place.steps());
  }
  std::optional<std::shared_ptr<const Batch>> polled;
  std::optional<LoaderState> after;
  WithoutGil([&] {
    const std::lock_guard lock(part_.mutex);
    polled = part_.Poll(place);
    if (polled && part_.learns) {
      after = CursorOf(part_.loader).state();
    }
  });
  if (!polled) {
    return nb::none();
  }
  const nb::object learnt =
      after ? nb::object(nb::make_tuple(std::move(after->bookmark), after->steps)) : nb::none();
  const std::shared_ptr<const Batch>& batch = *polled;
  if (!batch) {
    return nb::make_tuple(nb::none(), nb::none(), learnt);
  }
  const nb::object ids = wants_ids ? CopyIds(batch->ids()) : nb::none();
  return nb::make_tuple(part_.delivers_samples ? ToArrays(batch, /*pooled=*/true) : nb::list(), ids,
                        learnt);
}

}  // namespace pqfeed::python
