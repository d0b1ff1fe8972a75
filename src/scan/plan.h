#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "catalog/catalog.h"
#include "format/bytes.h"
#include "io/store.h"
#include "pqfeed/reader.h"

/// From sample ids to rows, tasks and requests. No I/O.
namespace pqfeed {

/// Rows that follow one another both in a row group and in a batch.
struct RowRun {
  size_t group = 0;
  /// Within the group.
  uint64_t first = 0;
  uint64_t rows = 0;
  size_t batch_row = 0;

  uint64_t end() const { return first + rows; }
  bool operator==(const RowRun&) const = default;
};

/// What one Reader::Fetch does: some fields of some runs.
struct Task {
  /// Indices in BatchPlan::runs, and in Catalog::fields.
  Slice runs;
  Slice fields;
  /// Tasks that have the same runs have the same number here. They count from 0.
  size_t part = 0;
};

struct BatchPlan {
  std::vector<RowRun> runs;
  std::vector<Task> tasks;
  /// Each task's share of the batch's rows, by which callers count progress.
  std::vector<Slice> slices;

  std::span<const RowRun> RunsOf(const Task& task) const {
    return std::span(runs).subspan(task.runs.begin, task.runs.end - task.runs.begin);
  }
};

std::vector<RowRun> FindRuns(const Catalog& catalog, std::span<const uint64_t> ids);

/// The run's share of its group's stored bytes. Shares add up to the whole exactly.
uint64_t StoredBytes(const Catalog& catalog, const RowRun& run);

std::vector<Slice> CutEvery(size_t rows, size_t rows_per_slice);

/// A task for each slice, which reads every field of its rows. The slices count rows through
/// `runs` in their order, and a run is cut where one ends.
BatchPlan PlanByRows(std::span<const RowRun> runs, std::vector<Slice> slices, size_t fields);

/// What a row takes in one field.
struct FieldCost {
  uint64_t bytes = 0;
  /// Its length varies, so a batch that is read in parts copies it again to join them; and reading
  /// it is itself no more than a copy.
  bool joining_doubles = false;
};

/// Enough tasks to keep `workers` busy. Work is divided by field before it is by row, so that tasks
/// do not wait for each other's pages. Under random access each reads its files forwards.
BatchPlan PlanByCost(std::vector<RowRun> runs, std::span<const FieldCost> fields, Access access,
                     size_t workers, const StorageCosts& costs);

/// The chosen columns' chunks in a row group, in file order.
std::vector<ByteRange> ChunkRanges(const Catalog& catalog, size_t group);

/// Sorts ranges, and joins those that overlap or lie at most `gap` apart.
std::vector<ByteRange> MergeRanges(std::vector<ByteRange> ranges, uint64_t gap);

/// Requests that cover these ranges of a file once: merged, aligned, and where they are longer than
/// the best request, cut at its multiples.
std::vector<ByteRange> PlanRequests(std::vector<ByteRange> ranges, const StorageCosts& costs,
                                    uint64_t file_bytes);

}  // namespace pqfeed
