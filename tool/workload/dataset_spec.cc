#include "workload/dataset_spec.h"

#include <cmath>

#include "base/checked.h"
#include "base/fail.h"
#include "base/units.h"
#include "io/store.h"

namespace pqfeed {

GenerateSpec DatasetSpecFor(const Workload& workload) {
  const bool counted = workload.Specifies("dataset.num_files_train");
  GenerateSpec spec{
      .train = {counted ? workload.num_files_train : kSmallSetFiles, workload.num_subfolders_train},
      .valid = {workload.num_files_eval, workload.num_subfolders_eval},
      .rows_per_file = workload.num_samples_per_file,
      .rows_per_group = workload.row_group_size,
      .file_prefix = workload.file_prefix,
      .compression = workload.compression,
      .seed = workload.seed};
  for (const WorkloadColumn& column : workload.columns) {
    spec.columns.push_back({column.name, column.dtype, column.size});
  }
  if (spec.columns.empty()) {
    spec.columns.push_back({"data", DType::kUInt8, workload.record_length});
  }
  return spec;
}

std::string SizeThatFits(const Workload& workload, uint64_t bytes) {
  const uint64_t room = bytes / 10 * 9;  // results and other programs need some too
  GenerateSpec spec = DatasetSpecFor(workload);
  const uint64_t files = room / PlanDataset(spec).file_bytes;
  if (files > spec.valid.files) {
    return Cat("dataset.num_files_train=", files - spec.valid.files, " would fit");
  }
  spec.train.files = 1;
  spec.valid.files = 0;
  while (spec.rows_per_file > 1 && PlanDataset(spec).file_bytes > room) {
    spec.rows_per_file /= 2;
  }
  return PlanDataset(spec).file_bytes > room
             ? "not one sample would fit"
             : Cat("dataset.num_files_train=1 ",
                   workload.num_files_eval > 0 ? "dataset.num_files_eval=0 " : "",
                   "dataset.num_samples_per_file=", spec.rows_per_file, " would fit");
}

void RequireRoomToGenerate(const Workload& workload, const std::string& folder) {
  const uint64_t needed = PlanDataset(DatasetSpecFor(workload)).total_bytes;
  const std::optional<uint64_t> free =
      IsRemoteAddress(folder) ? std::nullopt : OpenStore(folder, {})->FreeBytes(folder);
  if (free && *free < needed) {
    Fail(ErrorKind::kIo, folder, ": not enough free space: about ", FormatBytes(needed),
         " is needed, and ", FormatBytes(*free), " is free; ", SizeThatFits(workload, *free));
  }
}

uint64_t StepsToFill(const Workload& workload, double seconds) {
  const double steps = workload.computation_time > 0 ? seconds / workload.computation_time : 0;
  return std::max<uint64_t>(StepsNeeded(workload.prefetch_size), std::ceil(std::min(steps, 1e9)));
}

SizeRules ApplySizeRules(const Workload& workload, uint64_t client_memory_bytes,
                         uint64_t accelerators) {
  const uint64_t rows = workload.num_samples_per_file;
  return {.files_for_memory = Share(client_memory_bytes, kRuleMemoryMultiple,
                                    std::max<uint64_t>(1, rows * workload.SampleBytes())),
          .files_for_steps = Share(accelerators * workload.batch_size, kRuleSteps, rows),
          .files_for_every_step = CeilDiv(kRuleSteps * workload.batch_size, rows) * accelerators};
}

}  // namespace pqfeed
