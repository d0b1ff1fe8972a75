#pragma once

#include <string>
#include <vector>

#include "catalog/tables.h"

namespace pqfeed {

/// Applies the options' casts and stacks, and puts the fields in the order of the columns that
/// they are delivered in, which it returns. Throws kUsage.
std::vector<Column> ArrangeOutputs(const Tables& tables, const DatasetOptions& options,
                                   std::vector<Candidate>& fields);

/// For a stack without a fill. Throws kUsage.
[[noreturn]] void RefuseNullInStack(const std::string& column, const std::string& stack);

}  // namespace pqfeed
