#include "recipe_bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "batch/composition.h"
#include "convert.h"
#include "engine/sources.h"
#include "handles.h"

namespace pqfeed::python {

namespace {

template <typename Number>
using Flat = nb::ndarray<const Number, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Python's object owns the selection, and cannot be let go of by a loader that is destroyed after
/// the interpreter.
std::shared_ptr<const RowSelection> OutlastingPython(const std::shared_ptr<RowSelection>& given) {
  if (!given) {
    return nullptr;
  }
  return {given.get(), [held = new std::shared_ptr<RowSelection>(given)](const RowSelection*) {
            if (Py_IsInitialized() != 0) {
              delete held;
            }
          }};
}

void MakeSource(MixSource* self, const ReaderHandle& reader, double weight, double unevenness,
                const std::optional<Ids>& subset, const std::shared_ptr<RowSelection>& selection) {
  new (self) MixSource{.reader = reader.reader(),
                       .weight = weight,
                       .selection = OutlastingPython(selection),
                       .unevenness = unevenness};
  if (subset) {
    self->subset =
        std::make_shared<std::vector<uint64_t>>(subset->data(), subset->data() + subset->size());
  }
}

/// The caller keeps the function alive.
auto Tokenizer(nb::handle function) {
  return [function](const std::shared_ptr<const Batch>& rows, size_t source) {
    const nb::gil_scoped_acquire gil;
    std::vector<TokenLists> columns;
    for (const nb::handle column : function(ToArrays(rows, /*pooled=*/true), source)) {
      const auto [dtype, values, offsets] =
          nb::cast<std::tuple<DType, Flat<uint8_t>, Flat<int64_t>>>(column);
      const auto bytes = std::as_bytes(std::span(values.data(), values.size()));
      columns.push_back(
          {dtype, {bytes.begin(), bytes.end()}, {offsets.data(), offsets.data() + offsets.size()}});
    }
    return columns;
  };
}

void MakePack(PackOptions* self,
              const std::vector<std::tuple<std::string, std::optional<double>, double>>& columns,
              uint64_t length, bool fits_best, nb::handle tokenize) {
  new (self) PackOptions{
      .length = length,
      .strategy = fits_best ? PackOptions::Strategy::kBestFit : PackOptions::Strategy::kConcat};
  for (const auto& [name, separator, pad] : columns) {
    self->columns.push_back({name, separator, pad});
  }
  if (!tokenize.is_none()) {
    self->tokenize = Tokenizer(tokenize);
  }
}

std::vector<std::tuple<double, double>> WeightsOfRows(Mixture mix, const std::string& by) {
  mix.by = by;
  Interruptibly([&] { mix = WeighedByRows(mix); });
  std::vector<std::tuple<double, double>> weights;
  weights.reserve(mix.sources.size());
  for (const MixSource& source : mix.sources) {
    weights.emplace_back(source.weight, source.unevenness);
  }
  return weights;
}

nb::list ColumnsOfSteps(const Mixture& mix, const LoaderOptions& options) {
  return DescribeColumns(
      {.columns = (options.pack ? NewPacker : NewRowJoiner)(mix, options)->format()->columns});
}

void BindStages(nb::module_& module) {
  nb::class_<Bookmark>(module, "Bookmark")
      .def(nb::init<>())
      .def_rw("step", &Bookmark::step)
      .def_rw("row", &Bookmark::row)
      .def_rw("taken", &Bookmark::taken)
      .def_rw("offset", &Bookmark::offset)
      .def_rw("tokens", &Bookmark::tokens)
      .def_rw("padding", &Bookmark::padding)
      .def_rw("dropped", &Bookmark::dropped);
  nb::class_<Stage>(module, "Stage")
      .def(nb::init<>())
      .def_rw("batch_size", &Stage::batch_size)
      .def_rw("world_size", &Stage::world_size)
      .def_rw("drop_last", &Stage::drop_last)
      .def_rw("even_steps", &Stage::even_steps)
      .def_rw("dlio_order", &Stage::dlio_order)
      .def_rw("window_rows", &Stage::window_rows)
      .def_rw("block_rows", &Stage::block_rows)
      .def_rw("stride", &Stage::stride)
      .def_rw("turn_steps", &Stage::turn_steps)
      .def_rw("ends", &Stage::ends, nb::rv_policy::copy);
}

}  // namespace

void BindRecipes(nb::module_& module) {
  BindStages(module);
  nb::enum_<Stop>(module, "Stop")
      .value("first_exhausted", Stop::kFirstExhausted)
      .value("all_exhausted", Stop::kAllExhausted)
      .value("all_exhausted_without_replacement", Stop::kAllExhaustedWithoutReplacement);
  nb::class_<MixSource>(module, "MixSource")
      .def("__init__", &MakeSource, nb::arg("reader"), nb::arg("weight"), nb::arg("unevenness"),
           nb::arg("subset").none(), nb::arg("selection").none());
  // It holds readers, which a forked child must not destroy, so Python keeps none beyond a call.
  nb::class_<Mixture>(module, "Mix")
      .def("__init__",
           [](Mixture* self, std::vector<MixSource> sources, Stop stop, std::string source_column) {
             new (self) Mixture{.sources = std::move(sources),
                                .stop = stop,
                                .source_column = std::move(source_column)};
           })
      .def("weights_of_rows", &WeightsOfRows)
      .def("columns", &ColumnsOfSteps);
  nb::class_<PackOptions>(module, "Pack")
      .def("__init__", &MakePack, nb::arg("columns"), nb::arg("length"), nb::arg("fits_best"),
           nb::arg("tokenize").none());
  nb::class_<BucketOptions>(module, "Bucket").def(nb::init<std::string, uint64_t>());
  module.def("join_hashes_of_pages",
             [](const std::vector<uint64_t>& hashes) { return JoinHashesOfPages(hashes); });
  module.attr("UNKNOWN_STEPS") = Loader::kUnknownSteps;
}

}  // namespace pqfeed::python
