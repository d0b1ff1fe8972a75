#pragma once

#include "runtime.h"

namespace pqfeed::python {

/// Mixes, packing and buckets, and the parts of a state that are theirs.
void BindRecipes(nb::module_& module);

}  // namespace pqfeed::python
