// pqfeed._core: the thin native half of the Python package. _core.pyi holds its types.

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.h"
#include "arrow_export.h"
#include "base/machine.h"
#include "base/units.h"
#include "catalog/table_plan.h"
#include "convert.h"
#include "filter_bindings.h"
#include "forms.h"
#include "handles.h"
#include "loader_bindings.h"
#include "plan/state.h"
#include "pqfeed/version.h"
#include "selection_bindings.h"
#include "table_bindings.h"

namespace pqfeed::python {
namespace {

using Names = std::vector<std::string>;
using Offsets = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Text = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Flags = nb::ndarray<bool, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
/// Its path, size and version.
using ListedFile = std::tuple<nb::bytes, uint64_t, nb::bytes>;

std::string_view AsText(const Text& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size()};
}

uint64_t HashOfPages(const ReaderHandle& self) {
  uint64_t hash = 0;
  Interruptibly([&] { hash = RowSource::Of(*self.reader()).HashOfPages(/*required=*/false); });
  return hash;
}

void Open(ReaderHandle* self, const std::vector<nb::bytes>& paths, std::string_view reader,
          DatasetOptions dataset, const S3Options& s3, bool direct_io, bool map_cached,
          uint64_t keep_mapped, uint64_t memory, uint64_t cache, bool verify_checksums,
          const nb::bytes& disk_cache, uint64_t disk_cache_size) {
  std::vector<std::string> names;
  std::ranges::transform(paths, std::back_inserter(names), ToString);
  const ReaderKind kind = ParseReaderKind(reader);
  dataset.struct_masks = DeliversSamples(kind);
  new (self) ReaderHandle(names, {.kind = kind,
                                  .dataset = std::move(dataset),
                                  .storage = {.direct_io = direct_io,
                                              .s3 = s3,
                                              .map_cached = map_cached,
                                              .keep_mapped_bytes = keep_mapped},
                                  .memory_bytes = memory,
                                  .cache_bytes = cache,
                                  .verify_checksums = verify_checksums,
                                  .disk_cache = ToString(disk_cache),
                                  .disk_cache_bytes = disk_cache_size});
}

nb::list Take(ReaderHandle& self, const Ids& ids, const std::vector<std::optional<Bytes>>& out,
              size_t threads) {
  std::vector<std::span<std::byte>> buffers;
  buffers.reserve(out.size());
  for (const auto& array : out) {
    buffers.push_back(array ? std::as_writable_bytes(std::span(array->data(), array->size()))
                            : std::span<std::byte>());
  }
  return self.Take({.list = {ids.data(), ids.size()}}, buffers, threads);
}

nb::list TakeRange(ReaderHandle& self, uint64_t begin, uint64_t end, size_t threads) {
  return self.Take({.range = {begin, std::max(begin, end)}}, {}, threads);
}

void MakeDatasetOptions(DatasetOptions* self, Names columns, Names ragged, bool decode_npy,
                        size_t max_files, std::string split, std::optional<bool> partitions,
                        std::vector<Cast> casts, std::vector<Stack> stacks, bool stacks_only,
                        Names nullable, const std::vector<ListedFile>& listing, std::string config,
                        bool is_list, const TablePlan* table, std::vector<Codes> codes) {
  new (self)
      DatasetOptions{.columns = std::move(columns),
                     .ragged = std::move(ragged),
                     .decode_npy = decode_npy,
                     .max_files = max_files,
                     .split = std::move(split),
                     .partitions = partitions,
                     .casts = std::move(casts),
                     .stacks = std::move(stacks),
                     .interface = Interface::kPython,
                     .stacks_only = stacks_only,
                     .nullable = std::move(nullable),
                     .config = std::move(config),
                     .is_list = is_list,
                     .table = table == nullptr ? nullptr : std::make_shared<TablePlan>(*table),
                     .codes = std::move(codes)};
  for (const auto& [path, bytes, etag] : listing) {
    self->listing.push_back({.path = ToString(path), .bytes = bytes, .etag = ToString(etag)});
  }
}

void BindDatasetOptions(nb::module_& module) {
  nb::enum_<DType> types(module, "DType");
  using enum DType;
  for (const DType type : {kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
                           kFloat16, kFloat32, kFloat64}) {
    types.value(std::string(Name(type)).c_str(), type);
  }
  nb::class_<Cast>(module, "Cast")
      .def(nb::init<std::string, std::optional<DType>, std::optional<double>>(), nb::arg("column"),
           nb::arg("dtype").none(), nb::arg("fill").none());
  nb::class_<Stack>(module, "Stack")
      .def(nb::init<std::string, Names, DType, std::optional<double>>(), nb::arg("name"),
           nb::arg("columns"), nb::arg("dtype"), nb::arg("fill").none());
  nb::class_<DatasetOptions>(module, "DatasetOptions")
      .def("__init__", &MakeDatasetOptions, nb::arg("columns"), nb::arg("ragged"),
           nb::arg("decode_npy"), nb::arg("max_files"), nb::arg("split"),
           nb::arg("partitions").none(), nb::arg("casts"), nb::arg("stacks"),
           nb::arg("stacks_only"), nb::arg("nullable"), nb::arg("listing"), nb::arg("config"),
           nb::arg("is_list"), nb::arg("table").none(), nb::arg("codes"));
}

void BindReader(nb::module_& module) {
  nb::class_<S3Options>(module, "S3Options")
      .def(nb::init<std::string, std::string, std::string, std::string, std::optional<bool>,
                    std::string, double, double, uint32_t>(),
           nb::arg("endpoint_url"), nb::arg("region"), nb::arg("access_key_id"),
           nb::arg("secret_access_key"), nb::arg("force_path_style").none(),
           nb::arg("session_token"), nb::arg("timeout"), nb::arg("connect_timeout"),
           nb::arg("retries"));
  nb::class_<ReaderHandle> reader(module, "Reader");
  BindFilters(module, reader);
  reader
      .def("__init__", &Open, nb::arg("paths"), nb::arg("reader"), nb::arg("dataset"),
           nb::arg("s3"), nb::arg("direct_io"), nb::arg("map_cached"), nb::arg("keep_mapped"),
           nb::arg("memory"), nb::arg("cache"), nb::arg("verify_checksums"), nb::arg("disk_cache"),
           nb::arg("disk_cache_size"))
      .def("take", &Take, nb::arg("ids"), nb::arg("out").noconvert(), nb::arg("threads"))
      .def("row", &ReaderHandle::Row, nb::arg("id"))
      .def("take_range", &TakeRange, nb::arg("begin"), nb::arg("end"), nb::arg("threads"))
      .def("columns", [](ReaderHandle& self) { return DescribeColumns(self.reader()->dataset()); })
      .def("files", [](ReaderHandle& self) { return DescribeFiles(self.reader()->dataset()); })
      .def("fingerprint", [](ReaderHandle& self) { return Fingerprint(self.reader()->dataset()); })
      .def("hash_of_pages", &HashOfPages)
      .def("drop_cached_data", [](ReaderHandle& self) { self.reader()->DropCachedData(); })
      .def("stats", [](ReaderHandle& self) { return DescribeStats(self.reader()->stats()); });
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const TableNeedsPlan& table) {
    const nb::object type = nb::module_::import_("pqfeed._errors").attr("TableNeedsPlan");
    PyErr_SetObject(type.ptr(), nb::make_tuple(table.format, ToText(table.root)).ptr());
  } catch (const Error& error) {
    RaiseInPython(error);
  }
}

void Bind(nb::module_& module) {
  // Batches held by daemon threads or by a forked parent outlive the interpreter, harmlessly.
  nb::set_leak_warnings(false);
  ImportNumpy();
  nb::register_exception_translator(&Translate);
  CoreOwner::InstallProcessHooks();
  module.attr("VERSION") = Version();
  module.attr("STATE_VERSION") = LoaderState::kVersion;
  module.def("parse_bytes", &ParseBytes, nb::arg("text"));
  module.def("default_memory", &DefaultMemoryBudget);
  module.def("process_id", &ProcessId);
  module.def("cores", &CoresForRank);
  module.def("export_to_arrow", &ExportToArrow, nb::arg("node"));
  module.def(
      "split_bytes",
      [](const Text& values, const Offsets& offsets, bool as_text) {
        return SplitBytes(AsText(values), {offsets.data(), offsets.size()}, as_text);
      },
      nb::arg("values"), nb::arg("offsets"), nb::arg("as_text"));
  module.def("copy_into_rows", [](const Text& values, const Offsets& offsets, size_t item_bytes,
                                  size_t most, bool at_end, const Bytes& padded) {
    CopyIntoRows(AsText(values), {offsets.data(), offsets.size()}, item_bytes, most, at_end,
                 {reinterpret_cast<char*>(padded.data()), padded.size()});
  });
  module.def(
      "find_equal_rows",
      [](const Text& values, const Offsets& offsets, const nb::bytes& wanted, const Flags& equal) {
        FindEqualRows(AsText(values), {offsets.data(), offsets.size()}, ToString(wanted),
                      {equal.data(), equal.size()});
      },
      nb::arg("values"), nb::arg("offsets"), nb::arg("wanted"), nb::arg("equal").noconvert());
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("enter", &Cancellation::Enter)
      .def("cancel", &Cancellation::Cancel)
      .def_prop_ro("cancelled", &Cancellation::cancelled);
  BindForms(module);
  BindTables(module);
  BindSelection(module);
  BindDatasetOptions(module);
  BindReader(module);
  BindLoader(module);
}

}  // namespace
}  // namespace pqfeed::python

NB_MODULE(_core, module) { pqfeed::python::Bind(module); }
