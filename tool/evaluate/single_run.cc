#include "evaluate/single_run.h"

#include <cmath>
#include <filesystem>
#include <numeric>

#include "base/fail.h"
#include "base/units.h"
#include "common/text.h"
#include "evaluate/demand.h"
#include "evaluate/wording.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

std::string TextOr(const Json& value, const std::string& fallback) {
  return value.is_null() ? fallback : value.get<std::string>();
}

Record RecordOf(Json result, Machine machine, Case measured) {
  Record record{.single_run = true,
                .complete = result.at("complete") == true || result.value("timed_out", false),
                .started = result.at("start"),
                .machine = std::move(machine),
                .versions = result.value("versions", Json::object())};
  record.accelerators = Ratio(result.at("accelerators"), record.machine.ranks);
  Measurement run{
      {measured.target.computation_time_s > 0 ? Task::Kind::kTraining : Task::Kind::kNoCompute,
       measured.readers.front(), 1, record.accelerators}};
  if (result.at("complete") == false) {
    run.status =
        record.complete ? Measurement::Status::kTimedOut : Measurement::Status::kInterrupted;
  }
  run.result = std::make_shared<Json>(std::move(result));
  measured.measurements = {run};
  DropFalseName(measured);
  record.cases = {measured};
  CheckRecord(record);
  return record;
}

double Sum(const Json& numbers) {
  const std::vector<double> values = numbers.is_array() ? numbers : Json::array({numbers});
  return std::accumulate(values.begin(), values.end(), 0.0);
}

/// Hydra saves it in a folder of its own, whose name depends on who started DLIO.
std::optional<Workload> SavedWorkload(const std::string& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (std::error_code error; exists(entry.path() / "config.yaml", error)) {
      try {
        return LoadWorkload(entry.path() / "config.yaml");
      } catch (const Error& refusal) {  // such as for ${...}, which only Hydra can expand
        Warn(Cat(refusal.what(), "; the batch is worked out from DLIO's figures instead"));
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Machine MachineOf(const Json& hosts) {
  const Json& first = hosts.at(0);
  Machine machine{
      .cpu = first.at("cpu"), .kernel = first.at("kernel"), .hosts = hosts.size(), .ranks = 0};
  for (const Json& host : hosts) {
    machine.ranks += host.at("ranks").get<uint64_t>();
    machine.cores += host.at("usable_cores").get<uint64_t>();
    machine.memory_bytes += host.at("memory_bytes").get<uint64_t>();
    machine.equal_ranks_per_host &= host.at("ranks") == first.at("ranks");
  }
  return machine;
}

Record RecordOfRun(const Json& result) {
  const Json& keys = result.at("workload");
  Workload workload;
  for (const auto& [key, value] : keys.items()) {
    if (key.starts_with("reader.") || key.starts_with("train.") || key == "metric.au") {
      ApplyOverride(workload, key + "=" + (value.is_string() ? TextOr(value, "") : value.dump()));
    }
  }
  const Json& dataset = result.at("dataset");
  const Json& backend = result.at("backend");
  Case measured{.backend = result.at("data"),
                .readers = {result.at("reader")},
                .target = TargetOf(workload),
                .dataset = {.files = dataset.at("files"),
                            .rows = dataset.at("rows"),
                            .group_rows = dataset.at("row_group_rows"),
                            .sample_bytes = dataset.at("sample_bytes"),
                            .stored_bytes = dataset.at("stored_bytes"),
                            .compression = Join(dataset.at("codecs"), ", ")},
                .storage = {.file_system = TextOr(backend.at("file_system"), backend.at("kind")),
                            .io_mode = backend.at("io_mode"),
                            .page_cache = result.at("page_cache"),
                            .in_memory = backend.at("in_memory")}};
  if (result.at("samples") > 0) {  // the footers' word is an estimate
    measured.dataset.sample_bytes =
        std::llround(Ratio(result.at("payload_bytes"), result.at("samples")));
  }
  measured.target.workload = TextOr(keys.at("name"), "flux_b200");
  return RecordOf(result, MachineOf(result.at("hosts")), measured);
}

Record RecordOfDlio(const Json& summary, const std::string& folder) {
  const Json steps_by_epoch = ReadJsonFile(folder + "/0_output.json");
  const Json times_by_epoch = ReadJsonFile(folder + "/0_per_epoch_stats.json");
  const Json& metric = summary.at("metric");
  const double accelerators = summary.at("num_accelerators");
  const double au_percent = metric.at("train_au_mean_percentage");
  const double total_rate = metric.at("train_throughput_mean_samples_per_second");

  // A block is the steps between two checkpoints.
  Json epochs = Json::array();
  std::vector<double> step_ends_s;
  double wall_s = 0;
  double compute_s = 0;
  for (size_t epoch = 1; steps_by_epoch.contains(Cat(epoch)); ++epoch) {
    const Json& own = steps_by_epoch.at(Cat(epoch));
    const size_t steps_before = step_ends_s.size();
    for (size_t number = 1; own.at("proc").contains(Cat("block", number)); ++number) {
      const std::string block = Cat("block", number);
      const Json& steps = own.at("proc").at(block);
      const double block_s = std::max(
          Sum(steps),
          ParseNumber(times_by_epoch.at(Cat(epoch)).at(block).at("duration").get<std::string>(), 0,
                      1e9));
      const double stretch = Ratio(block_s, Sum(steps));  // the time between steps is not listed
      for (const double step_s : steps) {
        step_ends_s.push_back(wall_s += step_s * stretch);
      }
      compute_s += Sum(own.at("compute").at(block));
    }
    epochs.push_back({{"steps", step_ends_s.size() - steps_before}});
  }
  if (step_ends_s.empty()) {
    Corrupt("DLIO took no training step");
  }

  const std::optional<Workload> workload = SavedWorkload(folder);
  Case measured{.backend = workload ? workload->DataPath() : folder, .readers = {kDlioReader}};
  if (workload) {
    measured.target = TargetOf(*workload);
  } else {  // DLIO's rate is the batch over the step's time, of which AU is the compute time
    measured.target.computation_time_s = compute_s / static_cast<double>(step_ends_s.size());
    measured.target.batch_size = std::llround(
        Ratio(total_rate / accelerators * measured.target.computation_time_s * 100, au_percent));
  }
  DatasetFacts& dataset = measured.dataset;
  dataset.files = summary.at("num_files_train");
  dataset.rows = dataset.files * summary.at("num_samples_per_file").get<uint64_t>();
  dataset.sample_bytes = std::llround(
      Ratio(metric.at("train_io_mean_MB_per_second").get<double>() * kMiB, total_rate));

  const double step_samples = static_cast<double>(measured.target.batch_size) * accelerators;
  const double samples = step_samples * static_cast<double>(step_ends_s.size());
  Json timeline = Json::array();
  for (size_t stride = step_ends_s.size() / 128 + 1, step = stride; step <= step_ends_s.size();
       step += stride) {
    timeline.push_back({step_ends_s[step - 1], step_samples * static_cast<double>(step)});
  }
  const Json result = {
      {"complete", true},
      {"start", summary.at("start")},
      {"accelerators", accelerators},
      {"steps", step_ends_s.size()},
      {"samples", samples},
      {"wall_s", wall_s},
      {"epochs", epochs},
      {"au_percent", au_percent},
      {"timeline", timeline},
      {"cached", nullptr},
      {"io", nullptr},
      {"rates",
       {{"sustained", {{"samples_per_s_per_accelerator", Ratio(samples / accelerators, wall_s)}}}}},
      {"dlio", metric}};
  const Machine machine{
      .cpu = summary.value("/host_cpuinfo/model name"_json_pointer, "unknown"),
      .hosts = summary.at("num_hosts"),
      .ranks = summary.at("num_accelerators"),
      .cores = static_cast<uint64_t>(Sum(summary.at("host_cpu_count"))),
      .memory_bytes = static_cast<uint64_t>(Sum(summary.at("host_memory_GB")) * kGiB)};
  return RecordOf(result, machine, measured);
}

}  // namespace pqfeed
