#pragma once

#include <string>
#include <vector>

#include "catalog/tables.h"

namespace pqfeed {

/// Applies the options' casts and stacks, and puts the fields in the order of the columns that
/// they are delivered in, which it returns. Throws kUsage.
std::vector<Column> ArrangeOutputs(const Tables& tables, const DatasetOptions& options,
                                   std::vector<Candidate>& fields);

}  // namespace pqfeed
