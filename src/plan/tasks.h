#pragma once

#include <span>
#include <vector>

#include "base/range.h"
#include "base/units.h"
#include "plan/runs.h"

namespace pqfeed {

/// About what one task delivers. Much less would not be worth waking a thread for.
constexpr uint64_t kTaskBytes = 4 * kMiB;

/// Of indices.
using Slice = Range;

/// One thread's share of a batch: some fields of some runs.
struct Task {
  Slice runs;
  Slice fields;
  /// Counted through the runs in their order.
  Slice rows;
  /// Its part of those, where they are shared with other fields' tasks. It is for statistics.
  size_t samples = 0;
};

struct TaskPlan {
  std::vector<RowRun> runs;
  std::vector<Task> tasks;

  std::span<const RowRun> RunsOf(const Task& task) const {
    return std::span(runs).subspan(task.runs.begin, task.runs.size());
  }
};

/// Gives the plan's runs a task for every `task_rows`, which reads all of their fields.
void PlanByRows(TaskPlan& plan, uint64_t task_rows, size_t fields);

/// The same with a task for each run.
void PlanByRuns(TaskPlan& plan, size_t fields);

/// What a batch's rows cost to read, in bytes that are copied in as much time.
struct RowCosts {
  /// For each field, what a row takes.
  std::span<const uint64_t> field_bytes;
  /// What each run takes in each field beside that.
  uint64_t run_bytes = 0;
  /// The runs are scattered, and are sorted so that each task goes forwards through its files.
  bool scattered = false;
  /// About the most that a task delivers, however few the workers are.
  uint64_t task_bytes = kTaskBytes;
};

/// Divides the work by field before it does by row, so that tasks do not wait for each other's
/// pages.
void PlanByCost(TaskPlan& plan, const RowCosts& costs, size_t workers);

}  // namespace pqfeed
