#include "table_bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "catalog/file_names.h"
#include "catalog/table_plan.h"
#include "convert.h"

namespace pqfeed::python {
namespace {

/// As the named tuples in _tables.py.
using Column = std::tuple<std::vector<std::pair<std::string, std::string>>, std::string,
                          std::string, bool, std::string, std::vector<std::optional<int32_t>>,
                          std::vector<std::string>, bool, std::vector<std::optional<nb::bytes>>>;
using File = std::pair<nb::bytes, nb::bytes>;

TablePlan::Column ToColumn(const Column& described) {
  const auto& [path, dtype, temporal, uuid, refusal, ids, names, is_partition, constants] =
      described;
  TablePlan::Column column{.temporal = temporal,
                           .uuid = uuid,
                           .refusal = refusal,
                           .field_ids = ids,
                           .stored_names = names,
                           .is_partition = is_partition};
  for (const auto& [kind, name] : path) {
    using enum PathStep::Kind;
    column.path.push_back({kind == "field" ? kField : kind == "list" ? kList : kMap, name});
  }
  for (int type = 0; type <= static_cast<int>(DType::kBinary); ++type) {
    column.dtype =
        Name(static_cast<DType>(type)) == dtype ? static_cast<DType>(type) : column.dtype;
  }
  for (const std::optional<nb::bytes>& value : constants) {
    column.constants.push_back(value ? std::optional(ToString(*value)) : std::nullopt);
  }
  return column;
}

void MakePlan(TablePlan* self, std::string format, const nb::bytes& root, int64_t version,
              const std::vector<Column>& columns, const std::vector<File>& files) {
  new (self) TablePlan{std::move(format), ToString(root), version};
  std::ranges::transform(columns, std::back_inserter(self->columns), ToColumn);
  for (const auto& [path, deleted] : files) {
    self->files.push_back({ToString(path), ToString(deleted)});
  }
}

/// So that a table's own files are read with the same endpoint and keys as its data.
class Storage {
 public:
  Storage(const nb::bytes& path, const S3Options& s3) : Storage(Open(ToString(path), s3)) {}

  nb::bytes Read(const nb::bytes& name) const {
    const std::string path = ToString(name);
    std::string bytes;
    Interruptibly([&] {
      const std::optional<FileInfo> file = store_.Stat(path);
      if (!file || file->is_folder) {
        Fail(ErrorKind::kNotFound, path, ": no such file");
      }
      bytes = ReadWholeFile(store_, *file);
    });
    return nb::bytes(bytes.data(), bytes.size());
  }

  nb::list Children(const nb::bytes& name) const {
    const std::string folder = ToString(name);
    std::vector<std::string> paths;
    Interruptibly([&] {
      std::ranges::transform(store_.Children(folder), std::back_inserter(paths), &FileInfo::path);
    });
    return ToTexts(paths);
  }

 private:
  static std::shared_ptr<Store> Open(const std::string& path, const S3Options& s3) {
    std::shared_ptr<Store> store;
    Interruptibly([&] { store = OpenStore(path, {.s3 = s3}); });
    return store;
  }

  explicit Storage(const std::shared_ptr<Store>& store) : store_(*store), owner_(store) {}

  Store& store_;
  CoreOwner owner_;
};

}  // namespace

void BindTables(nb::module_& module) {
  nb::class_<TablePlan>(module, "TablePlan")
      .def("__init__", &MakePlan, nb::arg("format"), nb::arg("root"), nb::arg("version"),
           nb::arg("columns"), nb::arg("files"));
  module.def("public_address", [](const nb::bytes& path) {
    const std::string shown = PublicAddress(ToString(path));
    return nb::bytes(shown.data(), shown.size());
  });
  nb::class_<Storage>(module, "Storage")
      .def(nb::init<const nb::bytes&, const S3Options&>(), nb::arg("path"), nb::arg("s3"))
      .def("read", &Storage::Read, nb::arg("path"))
      .def("children", &Storage::Children, nb::arg("folder"));
}

}  // namespace pqfeed::python
