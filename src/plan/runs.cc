#include "plan/runs.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {

void FindRuns(const Contents& contents, std::span<const IdRange> ids, std::vector<RowRun>& runs) {
  runs.clear();
  const DatasetInfo& dataset = contents.info();
  const std::span<const RowGroup> groups = contents.groups();
  size_t index = 0;
  size_t row = 0;
  for (IdRange left : ids) {
    if (left.end > dataset.rows || left.end < left.begin) {
      dataset.FileOf(std::max(left.begin, dataset.rows));  // throws
    }
    while (left.size() > 0) {
      if (left.begin - groups[index].first_id >= groups[index].live_rows) {
        index = contents.GroupOf(left.begin);
      }
      const RowGroup& group = groups[index];
      const uint64_t live = left.begin - group.first_id;
      const uint64_t rows = std::min(left.size(), group.live_rows - live);
      left.begin += rows;
      if (group.live_rows == group.rows) {
        runs.push_back({index, live, rows, row});
        row += rows;
        continue;
      }
      contents.selection(group)->ForEachRun(
          group.first_id - dataset.files[group.file].first_id + live, rows,
          [&](uint64_t begin, uint64_t end) {
            runs.push_back({index, begin - group.first_row, end - begin, row});
            row += end - begin;
          });
    }
  }
}

uint64_t StoredBytes(const Contents& contents, const RowRun& run) {
  const RowGroup& group = contents.groups()[run.group];
  return Share(group.stored_bytes, run.end(), group.rows) -
         Share(group.stored_bytes, run.first, group.rows);
}

}  // namespace pqfeed
