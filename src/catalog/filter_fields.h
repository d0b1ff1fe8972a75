#pragma once

#include <vector>

#include "catalog/tables.h"

namespace pqfeed {

/// The filter's columns, each once. Throws kUsage if it is malformed.
std::vector<std::string> ColumnsOf(const Filter& filter);

/// In place of ArrangeOutputs. For each kTermsAtOnce of the filter's terms, and for each of its
/// columns, makes a field of the bytes that a Predicate gives.
std::vector<Column> ArrangeFilter(const Tables& tables, const Filter& filter,
                                  std::vector<Candidate>& fields);

}  // namespace pqfeed
