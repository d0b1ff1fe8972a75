#include "report/dlio_files.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/units.h"
#include "common/statistics.h"
#include "probe/host.h"

// DLIO writes 0 where we write null, and its MB and GB are binary.

namespace pqfeed {
namespace {

double OrZero(const Json& value) { return value.is_null() ? 0 : value.get<double>(); }

Json Metric(const Json& result) {
  std::vector<double> au;
  std::vector<double> rate;
  for (const Json& epoch : result.at("epochs")) {
    au.push_back(OrZero(epoch.at("au_percent")));
    rate.push_back(OrZero(epoch.at("samples_per_s")));
  }
  const double sample_mib = result.at("dataset").at("sample_bytes").get<double>() / kMiB;
  const bool passed = result.at("complete").get<bool>() &&
                      Mean(au) >= 100 * result.at("workload").at("metric.au").get<double>();
  return {{"train_au_percentage", au},
          {"train_au_mean_percentage", Mean(au)},
          {"train_au_stdev_percentage", Deviation(au)},
          {"train_au_meet_expectation", passed ? "success" : "fail"},
          {"train_throughput_samples_per_second", rate},
          {"train_throughput_mean_samples_per_second", Mean(rate)},
          {"train_throughput_stdev_samples_per_second", Deviation(rate)},
          {"train_io_mean_MB_per_second", Mean(rate) * sample_mib},
          {"train_io_stdev_MB_per_second", Deviation(rate) * sample_mib}};
}

double GibPerHost(const Json& result) {
  const Json& dataset = result.at("dataset");
  return dataset.at("rows").get<double>() * dataset.at("sample_bytes").get<double>() / kGiB /
         static_cast<double>(result.at("hosts").size());
}

/// The keys about one host.
Json HostKeys(const Json& host, const Json& result) {
  const double memory_gib = host.at("memory_bytes").get<double>() / kGiB;
  return {{"host_memory_GB", memory_gib},
          {"host_cpu_count", host.at("cores")},
          {"potential_caching", GibPerHost(result) < memory_gib ? 1 : 0}};
}

Json ThisHostKeys(const Json& host) {
  std::map<std::string, std::string> cpu = ReadProcFields("/proc/cpuinfo");
  cpu.erase("processor");
  return {{"host_processor_name", host.at("architecture")},
          {"host_cpuinfo", cpu},
          {"host_meminfo", ReadProcFields("/proc/meminfo")}};
}

Json Summary(const Json& result) {
  const Json& workload = result.at("workload");
  Json summary = {{"start", result.at("start")},
                  {"end", result.at("end")},
                  {"hostname", result.at("host").at("name")},
                  {"num_accelerators", result.at("accelerators")},
                  {"num_hosts", result.at("hosts").size()},
                  {"num_files_train", workload.at("dataset.num_files_train")},
                  {"num_files_eval", workload.at("dataset.num_files_eval")},
                  {"num_samples_per_file", workload.at("dataset.num_samples_per_file")},
                  {"epochs", result.at("epochs").size()},
                  {"data_size_per_host_GB", GibPerHost(result)},
                  {"metric", Metric(result)}};
  summary.update(ThisHostKeys(result.at("host")));
  for (const Json& host : result.at("hosts")) {
    const Json keys = HostKeys(host, result);
    for (const auto& [key, value] : keys.items()) {
      summary[key].push_back(value);
    }
  }
  return summary;
}

Json Span(const EpochRecord& epoch) {
  return {{"start", FormatLocalTime(epoch.unix_start)},
          {"end", FormatLocalTime(epoch.unix_start + epoch.usage.wall_s)},
          {"duration", fmt::format("{:.2f}", epoch.usage.wall_s)}};
}

Json Steps(const AcceleratorEpoch& epoch) {
  std::vector<double> load;
  std::vector<double> compute;
  std::vector<double> both;
  for (const StepTimes& step : epoch.step_times) {
    load.push_back(step.batch_wait_s);
    compute.push_back(step.compute_s);
    both.push_back(load.back() + compute.back());
  }
  return {{"load", {{"block1", load}}},
          {"compute", {{"block1", compute}}},
          {"proc", {{"block1", both}}},
          {"throughput", {{"block1", epoch.PerMeasuredSecond(epoch.measured_samples)}}},
          {"au", {{"block1", epoch.AuPercent()}}}};
}

}  // namespace

Files DlioFiles(const RunMeasurements& run, const Json& result, size_t rank,
                const std::string& folder) {
  Files files;
  const RankRecord& record = run.ranks.at(rank);
  const Json host = Unpack(record.host);
  Json host_keys = HostKeys(host, result);
  host_keys.update(ThisHostKeys(host));
  for (size_t index = 0; index < run.plan.accelerators; ++index) {
    Json output = host_keys;
    Json spans = Json::object();
    for (const EpochRecord& epoch : record.epochs) {
      const std::string number = Cat(spans.size() + 1);
      output[number] = Steps(epoch.accelerators.at(index));
      spans[number] = Span(epoch);
      spans[number]["block1"] = Span(epoch);
    }
    const std::string stem = Cat(folder, "/", rank * run.plan.accelerators + index);
    files[stem + "_output.json"] = DumpJson(output);
    files[stem + "_per_epoch_stats.json"] = DumpJson(spans);
  }
  if (rank == 0) {
    files[folder + "/summary.json"] = DumpJson(Summary(result));
  }
  return files;
}

std::string DlioMetricLines(const Json& result) {
  const Json metric = Metric(result);
  const auto line = [&metric](std::string_view label, std::string_view name,
                              std::string_view unit) {
    return fmt::format("[METRIC] Training {}: {:.4f} ({:.4f})\n", label,
                       metric.at(Cat("train_", name, "_mean_", unit)).get<double>(),
                       metric.at(Cat("train_", name, "_stdev_", unit)).get<double>());
  };
  const std::string rule = Cat("[METRIC] ", std::string(58, '='), "\n");
  return Cat(rule, "[METRIC] Number of Simulated Accelerators: ",
             result.at("accelerators").get<uint64_t>(), " \n",
             line("Accelerator Utilization [AU] (%)", "au", "percentage"),
             line("Throughput (samples/second)", "throughput", "samples_per_second"),
             line("I/O Throughput (MiB/second)", "io", "MB_per_second"),
             "[METRIC] train_au_meet_expectation: ",
             metric.at("train_au_meet_expectation").get<std::string>(), "\n", rule);
}

}  // namespace pqfeed
