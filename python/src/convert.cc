#include "convert.h"

#include <map>
#include <vector>

#include "base/fail.h"

namespace pqfeed::python {
namespace {

nb::dict ToDict(const std::map<std::string, uint64_t>& counts) {
  nb::dict result;
  for (const auto& [name, count] : counts) {
    result[name.c_str()] = count;
  }
  return result;
}

std::string_view RowOf(std::string_view bytes, std::span<const int64_t> offsets, size_t row,
                       size_t item_bytes = 1) {
  const int64_t begin = offsets[row];
  const int64_t end = offsets[row + 1];
  if (begin < 0 || end < begin || std::cmp_greater(end, bytes.size() / item_bytes)) {
    Fail(ErrorKind::kUsage, "the offsets of row ", row, " lie outside the values");
  }
  return bytes.substr(begin * item_bytes, (end - begin) * item_bytes);
}

const char* StepName(PathStep::Kind kind) {
  if (kind == PathStep::Kind::kField) {
    return "field";
  }
  return kind == PathStep::Kind::kList ? "list" : "map";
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

nb::list ToTexts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) {
    list.append(ToText(text));
  }
  return list;
}

void FindEqualRows(std::string_view bytes, std::span<const int64_t> offsets,
                   std::string_view wanted, std::span<bool> equal) {
  for (size_t row = 0; row < equal.size() && row + 1 < offsets.size(); ++row) {
    equal[row] = RowOf(bytes, offsets, row) == wanted;
  }
}

nb::object ToValue(std::string_view value, bool as_text) {
  return as_text ? nb::object(ToText(value)) : nb::bytes(value.data(), value.size());
}

nb::list SplitBytes(std::string_view bytes, std::span<const int64_t> offsets, bool as_text) {
  nb::list rows;
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    rows.append(ToValue(RowOf(bytes, offsets, row), as_text));
  }
  return rows;
}

void CopyIntoRows(std::string_view bytes, std::span<const int64_t> offsets, size_t item_bytes,
                  size_t most, bool at_end, std::span<char> padded) {
  if (padded.empty() || item_bytes == 0 || offsets.size() < 2) {
    return;
  }
  const size_t row_bytes = padded.size() / (offsets.size() - 1);
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    const std::string_view kept =
        RowOf(bytes, offsets, row, item_bytes).substr(0, std::min(most * item_bytes, row_bytes));
    kept.copy(padded.data() + row * row_bytes + (at_end ? row_bytes - kept.size() : 0),
              kept.size());
  }
}

nb::list DescribeColumns(const DatasetInfo& dataset) {
  nb::list columns;
  for (const Column& column : dataset.columns) {
    nb::list shape;
    for (const int64_t length : column.shape) {
      shape.append(length);
    }
    nb::list path;
    for (const PathStep& step : column.path) {
      path.append(nb::make_tuple(StepName(step.kind), ToText(step.name)));
    }
    nb::list structs;
    for (const size_t step : column.nullable_structs) {
      structs.append(step);
    }
    columns.append(nb::make_tuple(ToText(column.name), ToText(Name(column.dtype)), nb::tuple(shape),
                                  column.ragged_depth, column.nullable, ToText(column.temporal),
                                  nb::tuple(ToTexts(column.class_names)), nb::tuple(path),
                                  column.uuid, nb::tuple(structs), column.masks_struct));
  }
  return columns;
}

nb::list DescribeFiles(const DatasetInfo& dataset) {
  nb::list files;
  for (const DataFile& file : dataset.files) {
    files.append(
        nb::make_tuple(ToText(file.path), file.first_id, file.rows, file.bytes, ToText(file.etag)));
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
  if (stats.io.disk_cache_bytes > 0) {
    io["disk_cache_bytes"] = stats.io.disk_cache_bytes;
  }
  io["requests"] = stats.io.requests.empty() ? nb::none() : nb::object(ToDict(stats.io.requests));
  nb::dict routes;
  for (const auto& [decoding, reasons] : stats.routes) {
    routes[decoding.c_str()] = ToDict(reasons);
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
