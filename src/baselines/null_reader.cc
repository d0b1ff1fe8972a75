#include "baselines/readers.h"
#include "engine/dataset_reader.h"

namespace pqfeed {
namespace {

class NullFill final : public DatasetFill {
 public:
  using DatasetFill::DatasetFill;

 private:
  void Plan() override {
    FindRuns(catalog_, request_.ids, plan_.runs);
    PlanByRows(plan_, request_.rows, 0);
  }
  bool Run(size_t /*task*/, Pass /*pass*/) override { return true; }
};

/// The harness's ceiling: no buffers and no reads.
class NullReader final : public DatasetReader {
 public:
  using DatasetReader::DatasetReader;

  std::unique_ptr<Fill> NewFill(JobQueue& queue) override {
    return std::make_unique<NullFill>(*this, queue);
  }
};

}  // namespace

std::shared_ptr<RowSource> MakeNullReader(std::shared_ptr<Catalog> catalog,
                                          const ReaderOptions& options,
                                          std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<NullReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
