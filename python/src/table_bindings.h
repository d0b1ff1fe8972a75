#pragma once

#include "runtime.h"

namespace pqfeed::python {

/// What the planners of Delta and Iceberg tables use: TablePlan and Storage.
void BindTables(nb::module_& module);

}  // namespace pqfeed::python
