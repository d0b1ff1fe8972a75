#include "run/step_range.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {

uint64_t WholeLoads(uint64_t rows, ReaderKind reader, const Workload& workload, uint64_t group_rows,
                    uint64_t sample_bytes) {
  if (workload.shuffle() == Shuffle::kBlocks) {
    return RoundUp(rows, 1 + workload.shuffle_window / (1 + sample_bytes));
  }
  // The other readers fetch pages, which end with their row group too.
  const bool by_group = workload.shuffle() != Shuffle::kSamples &&
                        (reader == ReaderKind::kPersistent || group_rows <= rows);
  return by_group ? RoundUp(rows, std::max<uint64_t>(1, group_rows)) : rows;
}

StepRange ChooseSteps(ReaderKind reader, const Workload& workload, const DatasetInfo& dataset,
                      uint64_t epoch_steps, uint64_t steps, uint64_t random) {
  const uint64_t batch = workload.batch_size;
  uint64_t rows = std::min(steps, epoch_steps) * batch;
  if (workload.computation_time == 0) {
    rows = WholeLoads(rows, reader, workload, dataset.max_group_rows, dataset.sample_bytes);
  }
  if (rows >= epoch_steps * batch) {
    return {0, epoch_steps};
  }
  uint64_t row = 0;
  if (workload.shuffle() != Shuffle::kBlocks) {  // which starts elsewhere by another seed
    const auto next_group =
        std::ranges::upper_bound(dataset.group_ends, random % (epoch_steps * batch - rows));
    row = next_group == dataset.group_ends.begin() ? 0 : *std::prev(next_group);
  }
  const uint64_t first = CeilDiv(row, batch);
  return {first, std::min(epoch_steps, std::max(first + steps, (row + rows) / batch))};
}

}  // namespace pqfeed
