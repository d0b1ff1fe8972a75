#include "evaluate/demand.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <regex>
#include <set>

#include "base/fail.h"
#include "base/units.h"
#include "common/statistics.h"
#include "common/text.h"
#include "run/step_range.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

std::vector<WorkloadColumn> ColumnsRead(const Workload& workload,
                                        const std::vector<std::string>& chosen) {
  const std::vector<std::string>& names = chosen.empty() ? workload.storage_columns : chosen;
  std::vector<WorkloadColumn> columns = workload.columns;
  std::erase_if(columns, [&](const WorkloadColumn& column) {
    return names.empty() ? !column.read : std::ranges::count(names, column.name) == 0;
  });
  return columns;
}

/// Large enough that the cost of a step does not hide the reader's, with enough steps in an epoch.
uint64_t SuitableBatch(const Workload& workload, const DatasetFacts& dataset,
                       uint64_t accelerators) {
  const uint64_t sample_bytes = 1 + dataset.sample_bytes;
  const uint64_t by_size = std::clamp<uint64_t>(4 * kMiB / sample_bytes, 32, 65'536);
  const uint64_t by_steps = dataset.rows / accelerators / (2 * StepsNeeded(workload.prefetch_size));
  return std::bit_floor(
      std::max<uint64_t>(1, std::min({by_size, by_steps, 128 * kMiB / sample_bytes})));
}

}  // namespace

StatedDemand ParseDemand(const std::string& text) {
  static const std::regex form(R"(\s*([\d_.,]+(?:e[-+]?\d+)?)\s*(samples?|rows?|[kmgt]i?b|b)/s\s*)",
                               std::regex::icase);
  std::smatch parts;
  // A small b may mean bits, and a comma a fraction.
  if (text.size() > 64 || !std::regex_match(text, parts, form) || parts[2].str().ends_with('b') ||
      text.find(',') != std::string::npos) {
    Fail(ErrorKind::kUsage, "expected a rate like 2000samples/s or 500MB/s, not '", text, "'");
  }
  const bool in_bytes = parts[2].str().ends_with('B');
  const double unit = in_bytes ? static_cast<double>(ParseBytes("1" + parts[2].str())) : 1;
  return {ParseNumber(parts[1].str(), 1e-3, 1e12) * unit, in_bytes};
}

uint64_t SampleBytesOf(const Workload& workload, const std::vector<std::string>& columns) {
  Workload read = workload;
  read.columns = ColumnsRead(workload, columns);
  return read.SampleBytes();
}

uint64_t DeliveredSampleBytes(const std::shared_ptr<Reader>& reader) {
  constexpr uint64_t kPlaces = 8;
  const DatasetInfo& info = reader->dataset();
  if (std::ranges::all_of(info.columns, &Column::is_fixed)) {
    return info.sample_bytes;
  }
  // The start of a row group is the cheapest to reach.
  const uint64_t rows = std::clamp<uint64_t>(kMiB / (1 + info.sample_bytes), 2, 1024);
  std::set<uint64_t> ids;
  for (uint64_t place = 0; place < kPlaces; ++place) {
    const uint64_t first = GroupStart(info, info.rows / kPlaces * place);
    for (uint64_t id = first; id < std::min(info.rows, first + rows); ++id) {
      ids.insert(id);
    }
  }
  Loader loader(reader,
                {.batch_size = 1 + rows / 16,
                 .drop_last = false,
                 .subset = std::make_shared<std::vector<uint64_t>>(ids.begin(), ids.end())});
  for (loader.StartEpoch(1); loader.Next();) {
  }
  // By the stored bytes, since the rows elsewhere may be larger or smaller. Under a byte a row,
  // those say nothing of a row's size.
  const ReaderStats stats = reader->stats();
  const double scale = stats.stored_bytes > ids.size()
                           ? Ratio(info.stored_bytes, info.rows) / stats.stored_bytes
                           : 1.0 / ids.size();
  return std::max<uint64_t>(1, std::llround(stats.payload_bytes * scale));
}

bool HasSamplesOf(const Workload& workload, uint64_t sample_bytes,
                  const std::vector<std::string>& columns) {
  if (workload.columns.empty() && workload.record_length == Workload().record_length) {
    return true;  // it does not say what its samples are
  }
  const std::vector<WorkloadColumn> wanted = ColumnsRead(workload, {});
  const auto is_there = [&](const WorkloadColumn& column) {
    return columns.empty() || std::ranges::count(columns, column.name) > 0;
  };
  // The size of strings is an estimate, which includes their offsets.
  const auto bytes = static_cast<double>(SampleBytesOf(workload));
  const double offsets = 16.0 * static_cast<double>(wanted.size());
  return std::ranges::all_of(wanted, is_there) && sample_bytes >= 0.99 * bytes &&
         sample_bytes <= 1.01 * bytes + offsets;
}

void SetPace(Workload& workload, const std::optional<StatedDemand>& demand,
             const DatasetFacts& dataset, const std::vector<std::string>& columns,
             uint64_t accelerators, double longest_step_s) {
  if (workload.overridden.contains("train.computation_time")) {
    if (demand) {
      Fail(ErrorKind::kUsage, "--demand and train.computation_time both set the pace; give one");
    }
    return;
  }
  const bool batch_given = workload.overridden.contains("reader.batch_size");
  if (!HasSamplesOf(workload, dataset.sample_bytes, columns)) {
    workload.computation_time = workload.computation_time_stdev = 0;
    if (!batch_given) {
      workload.batch_size = SuitableBatch(workload, dataset, accelerators);
    }
  }
  if (demand) {
    const double rate =
        demand->amount / (demand->in_bytes ? std::max<double>(1, dataset.sample_bytes) : 1);
    if (!batch_given) {
      workload.batch_size = std::clamp<double>(rate * longest_step_s, 1, workload.batch_size);
    }
    ApplyOverride(workload, "train.computation_time=" + Json(workload.batch_size / rate).dump());
  }
}

bool IsCaseOf(const Workload& workload, const Case& measured) {
  const Target own = TargetOf(workload);
  return HasSamplesOf(workload, measured.dataset.sample_bytes) &&
         own.au_percent == measured.target.au_percent &&
         std::abs(own.full_rate() - measured.target.full_rate()) < 1e-6 * own.full_rate();
}

void DropFalseName(Case& measured) {
  const std::string name = std::filesystem::path(measured.target.workload).stem();
  if (std::ranges::count(BuiltInWorkloadNames(), name) > 0 &&
      !IsCaseOf(LoadWorkload(name), measured)) {
    measured.target.workload.clear();
  }
}

}  // namespace pqfeed
