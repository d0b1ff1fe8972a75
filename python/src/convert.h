#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pqfeed/reader.h"
#include "runtime.h"

namespace pqfeed::python {

/// Decodes as Python does file names, so that bytes that are not UTF-8 survive.
nb::str ToText(std::string_view text);
inline std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::list ToTexts(const std::vector<std::string>& texts);

/// As a str or as bytes.
nb::object ToValue(std::string_view value, bool as_text);
/// The stretches between `offsets`, each as a str or as bytes.
nb::list SplitBytes(std::string_view bytes, std::span<const int64_t> offsets, bool as_text);
/// Whether each of those stretches is `wanted`.
void FindEqualRows(std::string_view bytes, std::span<const int64_t> offsets,
                   std::string_view wanted, std::span<bool> equal);

/// Copies the first `most` items of each of those stretches to the start or the end of its row of
/// `padded`. Offsets count items.
void CopyIntoRows(std::string_view bytes, std::span<const int64_t> offsets, size_t item_bytes,
                  size_t most, bool at_end, std::span<char> padded);

nb::list DescribeColumns(const DatasetInfo& dataset);
nb::list DescribeFiles(const DatasetInfo& dataset);
nb::dict DescribeStats(const ReaderStats& stats);

/// Sets the Python exception that stands for `error`.
void RaiseInPython(const Error& error);

}  // namespace pqfeed::python
