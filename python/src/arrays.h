#pragma once

#include <memory>

#include "pqfeed/batch.h"
#include "runtime.h"

namespace pqfeed::python {

/// Loads NumPy's C interface. Once, when the module is imported.
void ImportNumpy();

/// These three throw unless they are given NumPy arrays, and a mask must be contiguous.
int Dimensions(nb::handle array);
nb::object ViewAs(nb::handle array, nb::handle type);
nb::object Inverted(nb::handle mask);

/// An entry for each column: its values where they are all there is, else a tuple of values,
/// offsets, valid and item_valid. The NumPy arrays are the batch's own memory, and each keeps its
/// column's alive. `pooled` says that the batch is filled again once it is dropped. Throws
/// kUnsupported for a null that has neither a mask in its column's description nor NaN for a value.
nb::list ToArrays(const std::shared_ptr<const Batch>& batch, bool pooled);

/// As int64.
nb::object CopyIds(std::span<const uint64_t> ids);

/// For a batch of one row: its value in each column, with None for a null. Where the value has
/// offsets or masks of its own, the entry is the tuple that ToArrays gives for the batch.
nb::list ToRow(const std::shared_ptr<const Batch>& batch, bool pooled);

}  // namespace pqfeed::python
