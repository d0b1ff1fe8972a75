#include "loader_bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "convert.h"
#include "engine/sources.h"
#include "plan/progress.h"
#include "recipe_bindings.h"
#include "stream_handle.h"

namespace pqfeed::python {
namespace {

void MakeLoaderOptions(LoaderOptions* self, size_t batch_size, Shuffle shuffle, uint64_t seed,
                       size_t rank, size_t world_size, std::optional<bool> drop_last,
                       size_t threads, size_t prefetch, uint64_t max_steps, uint64_t stride,
                       uint64_t turn_steps, uint64_t window, bool even_steps,
                       std::optional<PackOptions> pack, std::optional<BucketOptions> bucket,
                       nb::handle peer_states) {
  new (self) LoaderOptions{.batch_size = batch_size,
                           .shuffle = shuffle,
                           .seed = seed,
                           .rank = rank,
                           .world_size = world_size,
                           .drop_last = drop_last,
                           .workers = threads,
                           .prefetch = prefetch,
                           .max_steps = max_steps,
                           .stride = stride,
                           .window_bytes = window,

                           .even_steps = even_steps,
                           .turn_steps = turn_steps,
                           .pack = std::move(pack),
                           .bucket = std::move(bucket)};
  // The caller keeps the function alive.
  self->peer_states = [peer_states] {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::vector<LoaderState>>(peer_states());
  };
}

void BindState(nb::module_& module) {
  nb::enum_<Shuffle>(module, "Shuffle")
      .value("none", Shuffle::kNone)
      .value("files", Shuffle::kFiles)
      .value("samples", Shuffle::kSamples)
      .value("blocks", Shuffle::kBlocks);
  nb::class_<LoaderState>(module, "LoaderState")
      .def(nb::init<>())
      .def_rw("version", &LoaderState::version)
      .def_rw("dataset", &LoaderState::dataset)
      .def_rw("shuffle", &LoaderState::shuffle)
      .def_rw("seed", &LoaderState::seed)
      .def_rw("drop_last", &LoaderState::drop_last)
      .def_rw("batch_size", &LoaderState::batch_size)
      .def_rw("world_size", &LoaderState::world_size)
      .def_rw("epoch", &LoaderState::epoch)
      .def_rw("step", &LoaderState::step)
      .def_rw("finished", &LoaderState::finished)
      .def_rw("ended_early", &LoaderState::ended_early)
      .def_rw("subset", &LoaderState::subset)
      .def_rw("even_steps", &LoaderState::even_steps)
      .def_rw("window_rows", &LoaderState::window_rows)
      .def_rw("block_rows", &LoaderState::block_rows)
      .def_rw("pages", &LoaderState::pages)
      .def_rw("dlio_order", &LoaderState::dlio_order)
      .def_rw("stride", &LoaderState::stride)
      .def_rw("turn_steps", &LoaderState::turn_steps)
      .def_rw("inherited", &LoaderState::inherited)
      .def_rw("table_version", &LoaderState::table_version)
      .def_rw("hub_commits", &LoaderState::hub_commits)
      .def_rw("rank", &LoaderState::rank)
      .def_rw("history", &LoaderState::history, nb::rv_policy::copy)
      .def_rw("recipe", &LoaderState::recipe)
      .def_rw("max_tokens", &LoaderState::max_tokens)
      .def_rw("bookmark", &LoaderState::bookmark, nb::rv_policy::copy)
      .def_rw("steps", &LoaderState::steps)
      .def_prop_ro("has_begun",
                   [](const LoaderState& self) { return self.step > 0 || !self.history.empty(); });
}

void MakeCursor(Cursor* self, const Mixture& mix, const LoaderOptions& options,
                const std::optional<std::vector<LoaderState>>& saved) {
  if (!saved) {
    new (self) Cursor(FirstCursor(mix, options));
    return;
  }
  std::optional<Cursor> cursor;
  Interruptibly([&] { cursor = CheckAndResume(mix, options, *saved); });
  new (self) Cursor(std::move(cursor).value());
}

void BindPosition(nb::module_& module) {
  nb::class_<Cursor>(module, "Cursor")
      .def("__init__", &MakeCursor, nb::arg("mix"), nb::arg("options"), nb::arg("saved").none())
      .def("at", nb::overload_cast<uint64_t, uint64_t>(&Cursor::At, nb::const_), nb::arg("epoch"),
           nb::arg("step"))
      .def("without_empty_steps", &Cursor::WithoutEmptySteps)
      .def("next",
           [](Cursor self) {
             self.Advance();
             return self;
           })
      .def(
          "learnt",
          [](Cursor self, const Bookmark& bookmark, std::optional<uint64_t> steps) {
            self.Learn(bookmark, steps);
            return self;
          },
          nb::arg("bookmark"), nb::arg("steps").none())
      .def("turns_later",
           [](const Cursor& self, uint64_t turns) {
             return self.At(self.epoch(), self.turns().Later(self.step(), turns));
           })
      .def_prop_ro("state", &Cursor::state)
      .def_prop_ro("epoch", &Cursor::epoch)
      .def_prop_ro("step", &Cursor::step)
      .def_prop_ro("at_end", &Cursor::at_end)
      .def_prop_ro("epoch_is_over", &Cursor::epoch_is_over)
      .def_prop_ro("steps", &Cursor::steps)
      .def_prop_ro("earlier_steps", &Cursor::earlier_steps)
      .def_prop_ro("all_samples", &Cursor::all_samples)
      .def_prop_ro("most_steps", &Cursor::most_steps)
      .def_prop_ro("dropped_samples", &Cursor::dropped_samples);
  nb::class_<Progress>(module, "Progress")
      .def(nb::init<uint64_t>(), nb::arg("epoch"))
      .def("set_epoch", &Progress::SetEpoch)
      .def("load", &Progress::Load, nb::arg("saved"), nb::arg("epoch_is_over"))
      .def_prop_ro("next_epoch", &Progress::next_epoch)
      .def_prop_ro("is_chosen", &Progress::is_chosen)
      .def_prop_ro("to_resume", &Progress::to_resume)
      .def_prop_ro("loaded", &Progress::loaded, nb::rv_policy::copy)
      .def_prop_ro("epoch", &Progress::epoch)
      .def_prop_ro("is_under_way", &Progress::is_under_way)
      .def_prop_ro("position", &Progress::position);
  nb::class_<Loop>(module, "Loop")
      .def(nb::init<std::shared_ptr<Progress>, const Cursor&, uint64_t>(), nb::arg("progress"),
           nb::arg("start"), nb::arg("look_steps"))
      .def_prop_ro("cursor", &Loop::cursor, nb::rv_policy::copy)
      .def_prop_ro("is_outdated", &Loop::is_outdated)
      .def("learn", &Loop::Learn, nb::arg("bookmark"), nb::arg("steps").none())
      .def("set_delivered", &Loop::SetDelivered)
      .def("finish", &Loop::Finish);
}

/// The base of a Python class that has `_lock()`, `_take()` and `_loop`.
struct Iterator {};

/// Python raises KeyboardInterrupt between any two of its own instructions, so moving the position
/// and returning the batch can be made one act only here.
nb::object NextBatch(nb::handle self) {
  const auto name = [](const char* text) { return nb::handle(PyUnicode_InternFromString(text)); };
  static const auto [get_lock, acquire, release, take, own_loop] =
      std::array{name("_lock"), name("acquire"), name("release"), name("_take"), name("_loop")};
  const nb::object lock = self.attr(get_lock)();
  lock.attr(acquire)();
  nb::object batch;
  try {
    batch = self.attr(take)();
    auto& loop = nb::cast<Loop&>(self.attr(own_loop));
    // Or a signal that has just come would be raised in the caller, before it has kept the batch.
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    loop.Advance();
  } catch (...) {
    lock.attr(release)();
    throw;
  }
  lock.attr(release)();
  return batch;
}

}  // namespace

void BindLoader(nb::module_& module) {
  BindRecipes(module);
  BindState(module);
  nb::class_<LoaderOptions>(module, "LoaderOptions")
      .def("__init__", &MakeLoaderOptions, nb::arg("batch_size"), nb::arg("shuffle"),
           nb::arg("seed"), nb::arg("rank"), nb::arg("world_size"), nb::arg("drop_last").none(),
           nb::arg("threads"), nb::arg("prefetch"), nb::arg("max_steps"), nb::arg("stride"),
           nb::arg("turn_steps"), nb::arg("window"), nb::arg("even_steps"), nb::arg("pack").none(),
           nb::arg("bucket").none(), nb::arg("peer_states"));
  BindPosition(module);
  nb::class_<StreamHandle>(module, "Loader")
      .def(nb::init<const Mixture&, const LoaderOptions&>(), nb::arg("mix"), nb::arg("options"))
      .def("seek", &StreamHandle::Seek, nb::arg("place"))
      .def("poll", &StreamHandle::Poll, nb::arg("place"), nb::arg("wants_ids"))
      .def("warnings", [](const StreamHandle& self) { return ToTexts(self.warnings()); });
  nb::class_<Iterator>(module, "Iterator").def(nb::init<>()).def("__next__", &NextBatch);
}

}  // namespace pqfeed::python
