#include "convert.h"

#include <nanobind/ndarray.h>

#include <map>
#include <vector>

namespace pqfeed::python {
namespace {

nb::dlpack::dtype_code KindOf(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  switch (dtype) {
    case DType::kBool:
      return Code::Bool;
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
    case DType::kInt64:
      return Code::Int;
    case DType::kFloat16:
    case DType::kFloat32:
    case DType::kFloat64:
      return Code::Float;
    default:
      return Code::UInt;
  }
}

/// Writable, because PyTorch has no read-only tensors. Each fill of a batch writes all of it anew.
nb::object View(const void* data, DType dtype, const std::vector<size_t>& shape, nb::handle owner) {
  static uint64_t nothing = 0;  // NumPy wants an address even for an empty array
  const nb::dlpack::dtype type{.code = static_cast<uint8_t>(KindOf(dtype)),
                               .bits = static_cast<uint8_t>(8 * ByteWidth(dtype)),
                               .lanes = 1};
  void* address = data != nullptr ? const_cast<void*>(data) : &nothing;
  return nb::ndarray<nb::numpy>(address, shape.size(), shape.data(), owner, nullptr, type).cast();
}

nb::tuple ColumnArrays(const Batch& batch, size_t index, nb::handle owner) {
  const Column& column = batch.columns()[index];
  const ColumnView view = batch.column(index);
  std::vector<size_t> shape{column.is_fixed() ? batch.rows()
                                              : view.values.size() / ByteWidth(column.dtype)};
  shape.insert(shape.end(), column.shape.begin(), column.shape.end());
  nb::list offsets;
  for (const auto level : view.offsets) {
    offsets.append(View(level.data(), DType::kInt64, {level.size()}, owner));
  }
  return nb::make_tuple(
      View(view.values.data(), column.dtype, shape, owner), offsets,
      column.nullable ? View(view.valid.data(), DType::kBool, {batch.rows()}, owner) : nb::none());
}

nb::dict ToDict(const std::map<std::string, uint64_t>& counts) {
  nb::dict result;
  for (const auto& [name, count] : counts) {
    result[name.c_str()] = count;
  }
  return result;
}

const char* ExceptionName(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kUsage:
      return "UsageError";
    case ErrorKind::kNotFound:
      return "NotFoundError";
    case ErrorKind::kIo:
      return "StorageError";
    case ErrorKind::kCorrupt:
      return "CorruptError";
    case ErrorKind::kUnsupported:
      return "UnsupportedError";
    case ErrorKind::kChanged:
      return "ChangedError";
    case ErrorKind::kMemory:
      return "BudgetError";
    case ErrorKind::kCancelled:
      break;
  }
  return "Error";
}

}  // namespace

nb::str ToText(std::string_view text) {
  PyObject* result =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal<nb::str>(result);
}

nb::list ToArrays(std::shared_ptr<const Batch> batch) {
  const Batch& content = *batch;
  const nb::capsule owner(new Keeper(std::move(batch)),
                          [](void* keeper) noexcept { delete static_cast<Keeper*>(keeper); });
  nb::list columns;
  for (size_t index = 0; index < content.columns().size(); ++index) {
    columns.append(ColumnArrays(content, index, owner));
  }
  return columns;
}

nb::list DescribeColumns(const DatasetInfo& dataset) {
  nb::list columns;
  for (const Column& column : dataset.columns) {
    nb::list shape;
    for (const int64_t length : column.shape) {
      shape.append(length);
    }
    columns.append(nb::make_tuple(ToText(column.name), ToText(Name(column.dtype)), nb::tuple(shape),
                                  column.ragged_depth, column.nullable, ToText(column.temporal)));
  }
  return columns;
}

nb::list DescribeFiles(const DatasetInfo& dataset) {
  nb::list files;
  for (const DataFile& file : dataset.files) {
    files.append(nb::make_tuple(ToText(file.path), file.first_id, file.rows));
  }
  return files;
}

nb::dict DescribeStats(const ReaderStats& stats) {
  nb::dict io = ToDict({{"opens", stats.io.opens},
                        {"reads", stats.io.reads},
                        {"bytes", stats.io.bytes},
                        {"retries", stats.io.retries},
                        {"mapped_reads", stats.io.mapped_reads},
                        {"mapped_bytes", stats.io.mapped_bytes},
                        {"footer_parses", stats.footer_parses}});
  io["requests"] = stats.io.requests.empty() ? nb::none() : nb::object(ToDict(stats.io.requests));
  nb::dict routes;
  for (const auto& [route, reasons] : stats.routes) {
    routes[route.c_str()] = ToDict(reasons);
  }
  nb::dict time;
  time["storage_wait_s"] = static_cast<double>(stats.io.wait_ns) / 1e9;
  nb::dict row_groups = ToDict({{"loads", stats.group_loads}});
  row_groups["overhead_s"] = static_cast<double>(stats.group_overhead_ns) / 1e9;

  nb::dict result = ToDict({{"samples", stats.samples}, {"payload_bytes", stats.payload_bytes}});
  result["io"] = io;
  result["cache"] = ToDict({{"hits", stats.cache_hits}, {"misses", stats.cache_misses}});
  result["memory"] = ToDict(
      {{"limit_bytes", stats.memory_limit_bytes}, {"peak_charged_bytes", stats.memory_peak_bytes}});
  result["routes"] = routes;
  result["row_groups"] = row_groups;
  result["time"] = time;
  return result;
}

void RaiseInPython(const Error& error) {
  const nb::object type = nb::module_::import_("pqfeed._errors").attr(ExceptionName(error.kind()));
  PyErr_SetObject(type.ptr(), ToText(error.what()).ptr());
}

}  // namespace pqfeed::python
