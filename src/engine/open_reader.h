#pragma once

#include <memory>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "engine/row_source.h"

namespace pqfeed {

/// Reader::OpenAll over a store of the caller's choice; `options.storage` is not used.
std::shared_ptr<RowSource> OpenReader(const std::shared_ptr<Store>& store,
                                      const std::vector<std::string>& paths, ReaderOptions options);

/// Makes a reader of any kind but kPaged. `budget` is the one that the catalog was charged to.
using MakeReader = std::shared_ptr<RowSource> (*)(std::shared_ptr<Catalog> catalog,
                                                  const ReaderOptions& options,
                                                  std::shared_ptr<MemoryBudget> budget);

}  // namespace pqfeed

/// It is there only where pqfeed::baselines is linked, so that other programs need no Arrow.
extern "C" [[gnu::weak]] const pqfeed::MakeReader kPqfeedMakeBaseline;
