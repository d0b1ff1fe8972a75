#pragma once

#include <memory>
#include <string_view>

#include "pqfeed/reader.h"
#include "runtime.h"

namespace pqfeed::python {

/// Decodes as Python does file names, so that bytes that are not UTF-8 survive.
nb::str ToText(std::string_view text);

/// A (values, offsets, valid) tuple for each column. The NumPy arrays are the batch's own memory,
/// and keep it alive.
nb::list ToArrays(std::shared_ptr<const Batch> batch);

nb::list DescribeColumns(const DatasetInfo& dataset);
nb::list DescribeFiles(const DatasetInfo& dataset);
nb::dict DescribeStats(const ReaderStats& stats);

/// Sets the Python exception that stands for `error`.
void RaiseInPython(const Error& error);

}  // namespace pqfeed::python
