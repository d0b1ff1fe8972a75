// results.csv, whose columns docs/results.md describes.

#include <fmt/format.h>

#include "base/fail.h"
#include "common/text.h"
#include "evaluate/results_file.h"
#include "report/escape.h"
#include "report/labels.h"
#include "report/tables.h"

namespace pqfeed {
namespace {

std::string CsvField(const Json& value) {
  if (value.is_string()) {
    return EscapeCsv(value.get<std::string>());
  }
  if (value.is_number_float()) {
    return fmt::format("{:.10g}", value.get<double>());
  }
  return value.is_null() ? "" : value.dump();
}

/// Spreadsheets find columns by their place, so new ones go at the end.
Cells CsvLine(const Outcome& outcome) {
  Json json = OutcomeJson(outcome);
  Cells line;
  const auto add = [&](const std::string& name, const Json& value) {
    line.emplace_back(name, CsvField(value));
  };
  const auto copy = [&](const char* names, const std::string& prefix, Json& from) {
    for (const std::string& name : Split(names, ' ')) {
      add(prefix + name, from[name]);
    }
  };
  const auto add_spread = [&](const std::string& name) {
    add(name, json[name]["mean"]);
    add(name + "_stdev", json[name]["stdev"]);
  };
  copy("reader backend layout verdict reason", "", json);
  add("accelerators", outcome.record->total_accelerators());
  add("row_group_rows", outcome.measured->dataset.group_rows);
  add("sample_bytes", outcome.measured->dataset.sample_bytes);
  copy("steps cached", "", json);
  add("pass_samples_per_s", outcome.target().pass_rate() > 0 ? json["pass_samples_per_s"] : Json());
  std::ranges::for_each(
      Split("au_percent training_samples_per_s no_compute_samples_per_s cpu_s_per_gb", ' '),
      add_spread);
  const Measurement run = outcome.last_run() != nullptr ? *outcome.last_run() : Measurement();
  add("au_whole_run_percent", run.At("/au_whole_run_percent"));
  add("peak_rss_bytes", run.At("/peak_rss_bytes"));
  for (const std::string name : {"sample", "batch", "request"}) {
    Json latency =
        std::ranges::count(LatenciesOf(run), name) > 0 ? run.At("/latency/" + name) : Json();
    copy("p50_s p99_s", name + "_", latency);
  }
  copy("cores memory_bytes storage_bytes_per_s iops request_bytes", "needs_", json["needs"]);
  const std::optional<Capacity>& capacity = outcome.capacity;
  add("capacity_accelerators", capacity ? Json(capacity->accelerators) : Json());
  add("capacity_at_least", capacity ? Json(capacity->at_least) : Json());
  add("capacity_limit", capacity ? Json(Name(capacity->limit)) : Json());
  add("results", outcome.record->name);
  copy("limit", "", json);
  copy("storage_iops storage_request_bytes", "needs_", json["needs"]);
  add_spread("sustained_au_percent");
  copy("headroom", "", json);
  add("device_mean_latency_s", run.At("/storage/device/mean_latency_s"));
  add("device_queue_depth", run.At("/storage/device/queue_depth"));
  return line;
}

}  // namespace

std::string RenderCsv(const Assessment& assessment) {
  std::string text;
  for (const Outcome& outcome : assessment.outcomes()) {
    std::vector<std::string> names;
    std::vector<std::string> fields;
    for (const auto& [name, field] : CsvLine(outcome)) {
      names.push_back(name);
      fields.push_back(field);
    }
    text += Cat(text.empty() ? Join(names, ",") + "\n" : "", Join(fields, ","), "\n");
  }
  return text;
}

}  // namespace pqfeed
