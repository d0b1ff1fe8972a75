#pragma once

#include "runtime.h"

namespace pqfeed::python {

/// What turns the parts that ToArrays gives into the package's Ragged and masked arrays. The
/// consumer does that for every batch, so with many cores it is what limits a loader.
void BindForms(nb::module_& module);

}  // namespace pqfeed::python
