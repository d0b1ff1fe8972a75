#pragma once

#include <vector>

#include "catalog/tables.h"

namespace pqfeed {

/// From the footers' counts, finds which items of each column's lists and which of the structs
/// around it are null in some row. The shapes must be known.
void FindNulls(const Tables& tables, std::vector<Candidate>& candidates);

/// A field for each struct whose leaves cannot show whether it is null or holds only nulls.
std::vector<Candidate> MakeStructMasks(const Tables& tables, const std::vector<Candidate>& fields);

}  // namespace pqfeed
