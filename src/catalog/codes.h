#pragma once

#include "catalog/tables.h"

namespace pqfeed {

/// Has a field delivered as int64 codes. Throws kUsage if they do not suit it.
void Encode(const Tables& tables, const Codes& codes, Candidate& candidate);

}  // namespace pqfeed
