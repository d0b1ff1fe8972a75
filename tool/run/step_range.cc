#include "run/step_range.h"

#include <algorithm>
#include <random>
#include <span>

#include "base/checked.h"

namespace pqfeed {

uint64_t GroupStart(const DatasetInfo& dataset, uint64_t row) {
  const auto next = std::ranges::upper_bound(dataset.group_ends, row);
  return next == dataset.group_ends.begin() ? 0 : *std::prev(next);
}

uint64_t WholeLoads(uint64_t rows, ReaderKind reader, Shuffle shuffle, uint64_t group_rows,
                    uint64_t buffer_rows) {
  // The other readers fetch pages, which end with their row group too.
  const bool by_group =
      shuffle != Shuffle::kSamples && (reader == ReaderKind::kPersistent || group_rows <= rows);
  return RoundUp(rows,
                 std::max<uint64_t>(
                     1, shuffle == Shuffle::kBlocks ? buffer_rows : (by_group ? group_rows : 1)));
}

StepRange ChooseSteps(ReaderKind reader, const Workload& workload, const DatasetInfo& dataset,
                      uint64_t buffer_rows, uint64_t epoch_steps, uint64_t steps, uint64_t random) {
  const uint64_t batch = workload.batch_size;
  uint64_t rows = std::min(steps, epoch_steps) * batch;
  if (workload.computation_time == 0) {
    rows = WholeLoads(rows, reader, workload.shuffle(), dataset.max_group_rows, buffer_rows);
  }
  if (rows >= epoch_steps * batch) {
    return {0, epoch_steps};
  }
  // By bytes, since long rows are what storage falls behind on.
  const uint64_t last_row = epoch_steps * batch - rows;
  std::vector<uint64_t> weights;
  for (const DataFile& file : std::span(dataset.files).first(dataset.FileOf(last_row) + 1)) {
    weights.push_back(file.rows > 0 ? file.bytes : 0);
  }
  std::mt19937_64 engine(random);
  const DataFile& file =
      dataset.files[std::discrete_distribution<size_t>(weights.begin(), weights.end())(engine)];
  const uint64_t picked =
      file.first_id + engine() % std::min(file.rows, last_row + 1 - file.first_id);
  // The block shuffle starts elsewhere by another seed.
  const uint64_t row = workload.shuffle() == Shuffle::kBlocks ? 0 : GroupStart(dataset, picked);
  const uint64_t first = CeilDiv(row, batch);
  return {first, std::min(epoch_steps, std::max(first + steps, (row + rows) / batch))};
}

}  // namespace pqfeed
