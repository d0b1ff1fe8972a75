#pragma once

#include <memory>

#include "base/memory_budget.h"
#include "catalog/catalog.h"
#include "engine/row_source.h"

/// `budget` is the one that the catalog was charged to.
namespace pqfeed {

/// `reopen`, `handle` and `persistent`.
std::shared_ptr<RowSource> MakeGroupReader(std::shared_ptr<Catalog> catalog,
                                           const ReaderOptions& options,
                                           std::shared_ptr<MemoryBudget> budget);
std::shared_ptr<RowSource> MakeRawReader(std::shared_ptr<Catalog> catalog,
                                         const ReaderOptions& options,
                                         std::shared_ptr<MemoryBudget> budget);
std::shared_ptr<RowSource> MakeNullReader(std::shared_ptr<Catalog> catalog,
                                          const ReaderOptions& options,
                                          std::shared_ptr<MemoryBudget> budget);

}  // namespace pqfeed
