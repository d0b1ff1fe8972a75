#pragma once

#include <vector>

#include "base/id_range.h"
#include "catalog/catalog.h"

namespace pqfeed {

/// What partitions and the statistics of row groups and pages say about a filter's rows. Both lists
/// ascend, and the rows in neither fail.
struct Pruned {
  std::vector<IdRange> passing;
  std::vector<IdRange> undecided;
};

/// The catalog has the fields of a filter on so many columns.
Pruned Prune(Catalog& catalog, size_t columns);

}  // namespace pqfeed
