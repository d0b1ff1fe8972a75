#pragma once

#include <vector>

#include "catalog/tables.h"

namespace pqfeed {

/// Matches the files' columns by name, in the first file's order, and gives each a type that holds
/// every file's values. A table gives the order and the types itself. Lists come as ragged.
std::vector<Candidate> JoinColumns(const Tables& tables, const DatasetOptions& options);

}  // namespace pqfeed
