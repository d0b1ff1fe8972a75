#pragma once

#include "runtime.h"

namespace pqfeed::python {

void BindSelection(nb::module_& module);

}  // namespace pqfeed::python
