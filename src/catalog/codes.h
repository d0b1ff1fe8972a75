#pragma once

#include "catalog/tables.h"

namespace pqfeed {

/// Has a field delivered as int64 codes. Throws kUsage if they do not suit it.
void Encode(const Tables& tables, const Codes& codes, Candidate& candidate);

/// Throws kUsage unless the type that they are cast or stacked as holds every code.
void CheckCodesFit(const Codes& codes, DType dtype);

}  // namespace pqfeed
