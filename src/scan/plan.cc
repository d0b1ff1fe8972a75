#include "scan/plan.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// Less work than this is not worth waking another thread for.
constexpr uint64_t kSmallestTask = 2 * kMiB;
/// What finding one more value at random costs, in bytes read in order.
constexpr uint64_t kBytesPerSeek = 256;

/// Up to `parts` stretches of fields, of about equal cost.
std::vector<Slice> CutFields(std::span<const uint64_t> costs, uint64_t total, size_t parts) {
  std::vector<Slice> cuts;
  uint64_t sum = 0;
  for (size_t field = 0, begin = 0; field < costs.size(); ++field) {
    sum += costs[field];
    if (sum >= Share(total, cuts.size() + 1, parts)) {
      cuts.push_back({begin, field + 1});
      begin = field + 1;
    }
  }
  return cuts;
}

/// By group, and then by row. A large shuffled batch is sorted a byte at a time, since comparing
/// would mispredict every other branch.
void SortByPlace(std::vector<RowRun>& runs) {
  constexpr size_t kDigits = 256;
  if (runs.size() < kDigits) {
    std::ranges::sort(runs, {}, [](const RowRun& run) { return std::pair(run.group, run.first); });
    return;
  }
  std::vector<RowRun> sorted(runs.size());
  const auto sort_by = [&](auto RowRun::* key) {
    const uint64_t highest = std::ranges::max(runs, {}, key).*key;
    for (int shift = 0; shift < 64 && highest >> shift > 0; shift += 8) {
      std::array<size_t, kDigits> starts{};
      for (const RowRun& run : runs) {
        ++starts[(run.*key >> shift) % kDigits];
      }
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
      for (const RowRun& run : runs) {
        sorted[starts[(run.*key >> shift) % kDigits]++] = run;
      }
      runs.swap(sorted);
    }
  };
  sort_by(&RowRun::first);
  sort_by(&RowRun::group);
}

}  // namespace

std::vector<RowRun> FindRuns(const Catalog& catalog, std::span<const uint64_t> ids) {
  std::vector<RowRun> runs;
  for (size_t row = 0; row < ids.size();) {
    if (ids[row] >= catalog.info().rows) {
      catalog.info().FileOf(ids[row]);  // throws
    }
    const size_t index = catalog.GroupOf(ids[row]);
    const RowGroup& group = catalog.groups()[index];
    const uint64_t live = ids[row] - group.first_id;
    const uint64_t most = std::min<uint64_t>(ids.size() - row, group.live_rows - live);
    uint64_t rows = 1;
    while (rows < most && ids[row + rows] == ids[row] + rows) {
      ++rows;
    }
    const RowSelection* selection = catalog.selection(group);
    if (selection == nullptr) {
      runs.push_back({index, live, rows, row});
      row += rows;
      continue;
    }
    uint64_t next = group.first_row + catalog.FindLive(group, live);
    for (const size_t end = row + rows; row < end; row += runs.back().rows) {
      const uint64_t first = selection->NextSelected(next);
      next =
          end - row == 1 ? first + 1 : std::min(selection->NextDropped(first), first + end - row);
      runs.push_back({index, first - group.first_row, next - first, row});
    }
  }
  return runs;
}

uint64_t StoredBytes(const Catalog& catalog, const RowRun& run) {
  const RowGroup& group = catalog.groups()[run.group];
  return Share(group.stored_bytes, run.end(), group.rows) -
         Share(group.stored_bytes, run.first, group.rows);
}

std::vector<Slice> CutEvery(size_t rows, size_t rows_per_slice) {
  std::vector<Slice> slices;
  for (size_t begin = 0; begin < rows; begin += rows_per_slice) {
    slices.push_back({begin, std::min(rows, begin + rows_per_slice)});
  }
  return slices;
}

BatchPlan PlanByRows(std::span<const RowRun> runs, std::vector<Slice> slices, size_t fields) {
  BatchPlan plan;
  plan.runs.reserve(runs.size() + slices.size());
  auto run = runs.begin();
  uint64_t taken = 0;
  for (const Slice& slice : slices) {
    const size_t first_run = plan.runs.size();
    for (uint64_t left = slice.end - slice.begin; left > 0;) {
      const uint64_t rows = std::min(left, run->rows - taken);
      plan.runs.push_back({run->group, run->first + taken, rows, run->batch_row + taken});
      left -= rows;
      taken += rows;
      if (taken == run->rows) {
        ++run;
        taken = 0;
      }
    }
    plan.tasks.push_back({{first_run, plan.runs.size()}, {0, fields}, plan.tasks.size()});
  }
  plan.slices = std::move(slices);
  return plan;
}

BatchPlan PlanByCost(std::vector<RowRun> runs, std::span<const FieldCost> fields, Access access,
                     size_t workers, const StorageCosts& costs) {
  if (runs.empty()) {
    return {};
  }
  const uint64_t rows = runs.back().batch_row + runs.back().rows;
  const bool random = access == Access::kRandom;
  if (random) {
    SortByPlace(runs);
  }
  std::vector<uint64_t> field_costs(std::max<size_t>(fields.size(), 1), 1);
  uint64_t doubled_bytes = 0;
  for (size_t field = 0; field < fields.size(); ++field) {
    field_costs[field] += fields[field].bytes + (random ? kBytesPerSeek : 0);
    doubled_bytes += fields[field].joining_doubles ? fields[field].bytes : 0;
  }
  const uint64_t row_cost = std::reduce(field_costs.begin(), field_costs.end());
  const uint64_t cost = CheckedMul(rows, row_cost);
  const uint64_t tasks = std::clamp<uint64_t>(cost / kSmallestTask, 1, std::min(workers, rows));
  const uint64_t field_parts = std::min(tasks, row_cost / std::ranges::max(field_costs));
  uint64_t row_parts = tasks / field_parts;
  if (!random && !costs.cached) {
    // Fetched bytes are let go of task by task, which makes room for reading further ahead.
    row_parts = std::max(row_parts, cost / costs.request_bytes);
  } else if (!random && doubled_bytes > row_cost / 2) {
    row_parts = 1;  // one worker would take as long to join the parts as to read them all
  }
  const uint64_t part_rows = std::max(CeilDiv(rows, row_parts), field_parts);

  BatchPlan plan = PlanByRows(runs, CutEvery(rows, part_rows), fields.size());
  if (field_parts == 1) {
    return plan;
  }
  const std::vector<Task> parts = std::exchange(plan.tasks, {});
  const std::vector<Slice> shares = std::exchange(plan.slices, {});
  for (const Task& part : parts) {
    const auto [begin, end] = shares[part.part];
    const auto cuts = CutFields(field_costs, row_cost, std::min(field_parts, end - begin));
    for (size_t cut = 0; cut < cuts.size(); ++cut) {
      plan.tasks.push_back({part.runs, cuts[cut], part.part});
      plan.slices.push_back({begin + Share(end - begin, cut, cuts.size()),
                             begin + Share(end - begin, cut + 1, cuts.size())});
    }
  }
  return plan;
}

std::vector<ByteRange> ChunkRanges(const Catalog& catalog, size_t group) {
  std::vector<ByteRange> ranges;
  for (size_t field = 0; field < catalog.fields().size(); ++field) {
    if (const Chunk chunk = catalog.chunk(group, field); chunk.bytes > 0) {
      ranges.push_back({chunk.offset, chunk.end()});
    }
  }
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  return ranges;
}

std::vector<ByteRange> MergeRanges(std::vector<ByteRange> ranges, uint64_t gap) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  std::vector<ByteRange> merged;
  for (const ByteRange& range : ranges) {
    if (range.size() == 0) {
      continue;
    }
    if (!merged.empty() && range.begin <= merged.back().end + gap) {
      merged.back().end = std::max(merged.back().end, range.end);
    } else {
      merged.push_back(range);
    }
  }
  return merged;
}

std::vector<ByteRange> PlanRequests(std::vector<ByteRange> ranges, const StorageCosts& costs,
                                    uint64_t file_bytes) {
  std::erase_if(ranges, [](const ByteRange& range) { return range.size() == 0; });
  for (ByteRange& range : ranges) {
    range = {RoundDown(range.begin, costs.alignment),
             std::min(RoundUp(range.end, costs.alignment), file_bytes)};
  }
  std::vector<ByteRange> requests;
  for (ByteRange range : MergeRanges(std::move(ranges), costs.gap_bytes)) {
    while (range.size() > costs.request_bytes) {
      const uint64_t cut = RoundDown(range.begin, costs.request_bytes) + costs.request_bytes;
      requests.push_back({range.begin, cut});
      range.begin = cut;
    }
    requests.push_back(range);
  }
  return requests;
}

}  // namespace pqfeed
