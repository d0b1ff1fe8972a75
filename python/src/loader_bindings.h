#pragma once

#include "runtime.h"

namespace pqfeed::python {

/// Adds the loader, its options and its position to the module.
void BindLoader(nb::module_& module);

}  // namespace pqfeed::python
