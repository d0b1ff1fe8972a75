#include "plan/tasks.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "plan/radix_sort.h"

namespace pqfeed {
namespace {

uint64_t RowsIn(const std::vector<RowRun>& runs) {
  return runs.empty() ? 0 : runs.back().batch_row + runs.back().rows;
}

/// Cuts runs at the multiples of `rows`, and numbers them.
void CutRuns(std::vector<RowRun>& runs, uint64_t rows) {
  if (rows < RowsIn(runs)) {
    uint64_t next_cut = rows;
    for (RowRun run : std::exchange(runs, {})) {
      while (run.rows > 0) {
        next_cut += run.batch_row == next_cut ? rows : 0;
        const uint64_t part = std::min(run.rows, next_cut - run.batch_row);
        runs.push_back({run.group, run.first, part, run.batch_row});
        run = {run.group, run.first + part, run.rows - part, run.batch_row + part};
      }
    }
  }
  for (size_t index = 0; index < runs.size(); ++index) {
    runs[index].number = index;
  }
}

void AddTasks(TaskPlan& plan, uint64_t task_rows, std::span<const Slice> fields) {
  plan.tasks.clear();
  Task task;
  for (const RowRun& run : plan.runs) {
    task.rows.end += run.rows;
    if (++task.runs.end < plan.runs.size() && task.rows.size() < task_rows) {
      continue;
    }
    for (size_t part = 0; part < fields.size(); ++part) {
      const uint64_t samples = Share(task.rows.size(), part + 1, fields.size()) -
                               Share(task.rows.size(), part, fields.size());
      plan.tasks.push_back({task.runs, fields[part], task.rows, samples});
    }
    task.runs.begin = task.runs.end;
    task.rows.begin = task.rows.end;
  }
}

}  // namespace

void PlanByRows(TaskPlan& plan, uint64_t task_rows, size_t fields) {
  const Slice all{0, fields};
  CutRuns(plan.runs, task_rows);
  AddTasks(plan, task_rows, {&all, 1});
}

void PlanByRuns(TaskPlan& plan, size_t fields) {
  const Slice all{0, fields};
  CutRuns(plan.runs, UINT64_MAX);
  AddTasks(plan, 1, {&all, 1});
}

void PlanByCost(TaskPlan& plan, const RowCosts& costs, size_t workers) {
  const std::span<const uint64_t> fields = costs.field_bytes;
  const uint64_t rows = RowsIn(plan.runs);
  const auto cost_of = [&](uint64_t bytes) {
    return rows * bytes + plan.runs.size() * costs.run_bytes + 1;
  };
  const uint64_t bytes = CheckedMul(rows, std::reduce(fields.begin(), fields.end()));
  const uint64_t cost = bytes + fields.size() * cost_of(0);
  // Many runs only call for more threads, while many bytes must also be let go of bit by bit.
  const uint64_t tasks =
      std::max({bytes / costs.task_bytes, std::min<uint64_t>(cost / kTaskBytes, 2 * workers - 1),
                uint64_t{1}});

  const Slice all{0, fields.size()};
  std::vector<Slice> field_parts;
  if (const uint64_t parts =
          tasks == 1 ? 1 : std::min(tasks, cost / cost_of(std::ranges::max(fields)));
      parts > 1) {
    uint64_t sum = 0;
    for (size_t field = 0, begin = 0; field < fields.size(); ++field) {
      sum += cost_of(fields[field]);
      if (sum >= Share(cost, field_parts.size() + 1, parts)) {
        field_parts.push_back({std::exchange(begin, field + 1), field + 1});
      }
    }
  }
  const uint64_t task_rows = CeilDiv(rows, tasks / std::max<size_t>(field_parts.size(), 1));
  CutRuns(plan.runs, task_rows);
  if (costs.scattered && plan.runs.size() > 1) {
    RadixSort(plan.runs, [](const RowRun& run) { return run.first; });
    RadixSort(plan.runs, [](const RowRun& run) { return run.group; });
  }
  AddTasks(plan, task_rows,
           field_parts.empty() ? std::span(&all, 1) : std::span<const Slice>(field_parts));
}

}  // namespace pqfeed
