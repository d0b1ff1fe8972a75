#include "baselines/readers.h"

#include "engine/open_reader.h"

namespace pqfeed {
namespace {

std::shared_ptr<RowSource> MakeBaseline(std::shared_ptr<Catalog> catalog,
                                        const ReaderOptions& options,
                                        std::shared_ptr<MemoryBudget> budget) {
  const MakeReader make = options.kind == ReaderKind::kRaw    ? MakeRawReader
                          : options.kind == ReaderKind::kNull ? MakeNullReader
                                                              : MakeGroupReader;
  return make(std::move(catalog), options, std::move(budget));
}

}  // namespace
}  // namespace pqfeed

const pqfeed::MakeReader kPqfeedMakeBaseline = pqfeed::MakeBaseline;
