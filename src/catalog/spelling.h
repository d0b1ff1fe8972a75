#pragma once

#include "catalog/tables.h"

namespace pqfeed {

/// Gives names that differ only in case one spelling in all schemas: that of the options, or else
/// the first file's. Names of which some file has two spellings stay apart.
void UnifyCase(const DatasetOptions& options, Tables& tables);

}  // namespace pqfeed
