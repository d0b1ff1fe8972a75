#include "baselines/readers.h"
#include "scan/reader_base.h"

namespace pqfeed {
namespace {

/// The harness's ceiling: no buffers and no reads.
class NullReader final : public ReaderBase {
 public:
  using ReaderBase::ReaderBase;

 private:
  BatchPlan Cut(std::vector<RowRun> runs, Access, size_t) const override {
    const size_t rows = runs.empty() ? 0 : runs.back().batch_row + runs.back().rows;
    return PlanByRows(runs, CutEvery(rows, rows), 0);
  }
  void Run(BatchBuffers&, const Task&, RouteTally&) override {}
};

}  // namespace

std::shared_ptr<Reader> MakeNullReader(std::unique_ptr<Catalog> catalog,
                                       const ReaderOptions& options,
                                       std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<NullReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
