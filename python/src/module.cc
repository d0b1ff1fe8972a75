// pqfeed._core: the thin native half of the Python package. _core.pyi holds its types.

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/units.h"
#include "convert.h"
#include "handles.h"
#include "loader/state.h"
#include "pqfeed/version.h"

namespace pqfeed::python {
namespace {

using Ids = nb::ndarray<const uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void Open(ReaderHandle* self, const std::vector<nb::bytes>& paths, std::string_view reader,
          const DatasetOptions& dataset, const S3Options& s3, bool direct_io, bool map_cached,
          uint64_t keep_mapped, uint64_t memory, uint64_t cache, bool verify_checksums) {
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const nb::bytes& path : paths) {
    names.emplace_back(path.c_str(), path.size());
  }
  new (self) ReaderHandle(names, {.kind = ParseReaderKind(reader),
                                  .dataset = dataset,
                                  .storage = {.direct_io = direct_io,
                                              .s3 = s3,
                                              .map_cached = map_cached,
                                              .keep_mapped_bytes = keep_mapped},
                                  .memory_bytes = memory,
                                  .cache_bytes = cache,
                                  .verify_checksums = verify_checksums});
}

nb::list Take(ReaderHandle& self, const Ids& ids, const std::vector<std::optional<Bytes>>& out,
              size_t threads) {
  std::vector<std::span<std::byte>> buffers;
  buffers.reserve(out.size());
  for (const auto& array : out) {
    buffers.push_back(array ? std::as_writable_bytes(std::span(array->data(), array->size()))
                            : std::span<std::byte>());
  }
  return self.Take({ids.data(), ids.size()}, buffers, threads);
}

void BindReader(nb::module_& module) {
  nb::class_<DatasetOptions>(module, "DatasetOptions")
      .def(nb::init<std::vector<std::string>, std::vector<std::string>, bool, size_t>(),
           nb::arg("columns"), nb::arg("ragged"), nb::arg("decode_npy"), nb::arg("max_files"));
  nb::class_<S3Options>(module, "S3Options")
      .def(nb::init<std::string, std::string, std::string, std::string, std::optional<bool>>(),
           nb::arg("endpoint_url"), nb::arg("region"), nb::arg("access_key_id"),
           nb::arg("secret_access_key"), nb::arg("force_path_style").none());
  nb::class_<ReaderHandle>(module, "Reader")
      .def("__init__", &Open, nb::arg("paths"), nb::arg("reader"), nb::arg("dataset"),
           nb::arg("s3"), nb::arg("direct_io"), nb::arg("map_cached"), nb::arg("keep_mapped"),
           nb::arg("memory"), nb::arg("cache"), nb::arg("verify_checksums"))
      .def("take", &Take, nb::arg("ids"), nb::arg("out").noconvert(), nb::arg("threads"))
      .def("columns", [](ReaderHandle& self) { return DescribeColumns(self.reader()->dataset()); })
      .def("files", [](ReaderHandle& self) { return DescribeFiles(self.reader()->dataset()); })
      .def("fingerprint", [](ReaderHandle& self) { return Fingerprint(self.reader()->dataset()); })
      .def("drop_cached_data", [](ReaderHandle& self) { self.reader()->DropCachedData(); })
      .def("stats", [](ReaderHandle& self) { return DescribeStats(self.reader()->stats()); });
}

void MakeLoader(LoaderHandle* self, const ReaderHandle& reader, size_t batch_size, Shuffle shuffle,
                uint64_t seed, size_t rank, size_t world_size, bool drop_last, size_t threads,
                size_t prefetch, uint64_t max_steps, uint64_t stride) {
  new (self) LoaderHandle(reader, {.batch_size = batch_size,
                                   .shuffle = shuffle,
                                   .seed = seed,
                                   .rank = rank,
                                   .world_size = world_size,
                                   .drop_last = drop_last,
                                   .workers = threads,
                                   .prefetch = prefetch,
                                   .max_steps = max_steps,
                                   .stride = stride});
}

void CheckState(const LoaderHandle& self, uint64_t dataset, Shuffle shuffle, uint64_t seed,
                bool drop_last, uint64_t batch_size, uint64_t world_size) {
  CheckSameOrder({.dataset = dataset,
                  .shuffle = shuffle,
                  .seed = seed,
                  .drop_last = drop_last,
                  .batch_size = batch_size,
                  .world_size = world_size},
                 self.initial_state());
}

void BindLoader(nb::module_& module) {
  nb::enum_<Shuffle>(module, "Shuffle")
      .value("none", Shuffle::kNone)
      .value("files", Shuffle::kFiles)
      .value("samples", Shuffle::kSamples);
  nb::class_<LoaderHandle>(module, "Loader")
      .def("__init__", &MakeLoader, nb::arg("reader"), nb::arg("batch_size"), nb::arg("shuffle"),
           nb::arg("seed"), nb::arg("rank"), nb::arg("world_size"), nb::arg("drop_last"),
           nb::arg("threads"), nb::arg("prefetch"), nb::arg("max_steps"), nb::arg("stride"))
      .def("seek", &LoaderHandle::Seek, nb::arg("epoch"), nb::arg("step"))
      .def("fetch", &LoaderHandle::Fetch, nb::arg("epoch"), nb::arg("step"))
      .def("steps", &LoaderHandle::steps)
      .def("dropped_samples", &LoaderHandle::dropped_samples)
      .def("check_state", &CheckState, nb::arg("dataset"), nb::arg("shuffle"), nb::arg("seed"),
           nb::arg("drop_last"), nb::arg("batch_size"), nb::arg("world_size"));
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    RaiseInPython(error);
  }
}

void Bind(nb::module_& module) {
  // Batches held by daemon threads or by a forked parent outlive the interpreter, harmlessly.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(&Translate);
  Keeper::InstallProcessHooks();
  module.attr("VERSION") = Version();
  module.attr("STATE_VERSION") = LoaderState::kVersion;
  module.def("parse_bytes", &ParseBytes, nb::arg("text"));
  BindReader(module);
  BindLoader(module);
}

}  // namespace
}  // namespace pqfeed::python

NB_MODULE(_core, module) { pqfeed::python::Bind(module); }
