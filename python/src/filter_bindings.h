#pragma once

#include "handles.h"

namespace pqfeed::python {

/// Codes, and Reader.select. Values come as pqfeed._values makes them.
void BindFilters(nb::module_& module, nb::class_<ReaderHandle>& reader);

}  // namespace pqfeed::python
