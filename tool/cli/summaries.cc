#include "cli/summaries.h"

#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/units.h"
#include "cli/shared_flags.h"
#include "common/text.h"
#include "evaluate/limit.h"
#include "evaluate/wording.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

constexpr const char* kMissing = "not available";

std::string Text(const Json& value) {
  return value.is_string() ? OneLine(value.get<std::string>()) : value.dump();
}

std::string Fixed(const Json& value, int decimals, std::string_view unit = "") {
  return value.is_null() ? kMissing : fmt::format("{:.{}f}{}", value.get<double>(), decimals, unit);
}

std::string Bytes(const Json& value) { return value.is_null() ? kMissing : FormatBytes(value); }

std::string Time(const Json& value) {
  if (value.is_null()) {
    return "-";
  }
  const double seconds = value;
  if (seconds >= 0.9995) {
    return fmt::format("{:.2f} s", seconds);
  }
  return seconds >= 0.0009995 ? fmt::format("{:.3g} ms", seconds * 1e3)
                              : fmt::format("{:.3g} us", seconds * 1e6);
}

template <typename... Pieces>
std::string Row(std::string_view label, const Pieces&... pieces) {
  return fmt::format("  {:<14}{}\n", label, Cat(pieces...));
}

std::string Heading(const std::string& title, const Json& result) {
  const Json& backend = result["backend"];
  const Json& place = backend[backend["kind"] == "file" ? "device" : "endpoint"];
  return Cat(title,
             result["complete"]                 ? ""
             : result.value("timed_out", false) ? " (INCOMPLETE: stopped at the time limit)"
                                                : " (INCOMPLETE: interrupted)",
             "\n",
             Row("data", Text(result["data"]), ": ", Text(result["dataset"]["rows"]), " rows in ",
                 FormatCount(result["dataset"]["files"], "file"), ", groups of up to ",
                 Text(result["dataset"]["row_group_rows"])),
             Row("backend", Text(backend["file_system"]),
                 place.is_null() ? "" : " on " + Text(place), ", ", Text(backend["io_mode"]),
                 result.value("page_cache", "") == "map" ? ", mapped where cached" : ""));
}

std::string RateRow(std::string_view label, const Json& rate) {
  if (rate.is_null()) {
    return Row(label, kMissing);
  }
  return Row(label, Fixed(rate["samples_per_s_per_accelerator"], 2), " samples/s and ",
             fmt::format("{:.4g}", rate["gb_per_s_per_accelerator"].get<double>()),
             " GB/s per accelerator");
}

std::string StorageRows(const Json& result) {
  const Json& io = result["io"];
  const Json& device = result["storage"]["device"];
  std::string rows =
      Row("our I/O", FormatCount(io["opens"], "open"), ", ",
          FormatCount(io["footer_parses"], "footer parse"), ", ", Text(io["reads"]), " reads, ",
          Bytes(io["bytes"]), ", ", Text(io["retries"]), " retries") +
      Row("", Fixed(io["iops"], 0), " IOPS of ", Bytes(io["mean_request_bytes"]),
          ", amplification ", Fixed(io["amplification"], 2)) +
      (io["mapped_reads"] == 0 ? ""
                               : Row("", "of those, ", Text(io["mapped_reads"]), " reads and ",
                                     Bytes(io["mapped_bytes"]), " from mappings")) +
      Row("kernel read", Bytes(result["storage"]["kernel_read_bytes"])) +
      Row("device", device.is_null() ? kMissing
                                     : Cat(Bytes(device["bytes"]), ", ", Fixed(device["iops"], 0),
                                           " IOPS of ", Bytes(device["mean_request_bytes"]), ", ",
                                           Time(device["mean_latency_s"]), " each, queue depth ",
                                           Fixed(device["queue_depth"], 2)));
  std::vector<std::string> requests;
  for (const auto& [kind, count] : io["requests"].items()) {
    requests.push_back(Cat(Text(count), " ", kind));
  }
  return requests.empty() ? rows : rows + Row("requests", Join(requests, ", "));
}

std::string LatencyRows(const Json& result) {
  constexpr std::string_view kCells = "{:>9}{:>10}{:>10}{:>10}{:>10}";
  std::string rows = Row("latency", fmt::format(kCells, "p50", "p90", "p99", "p99.9", "max"));
  for (const auto& [name, own] : result["latency"].items()) {
    // Most of those only copy from the page cache.
    const bool calls = name == "request" && result["backend"]["io_mode"] == "buffered";
    rows += Row("  " + (calls ? "read call" : name),
                fmt::format(kCells, Time(own["p50_s"]), Time(own["p90_s"]), Time(own["p99_s"]),
                            Time(own["p999_s"]), Time(own["max_s"])));
  }
  return rows;
}

std::string HostRows(const Json& hosts) {
  std::string rows;
  for (const Json& host : hosts) {
    rows += Row("host", Text(host["name"]), ": ", FormatCount(host["accelerators"], "accelerator"),
                ", AU ", Fixed(host["au_percent"], 1, "%"), ", CPU ", Time(host["cpu_s"]),
                ", memory ", Bytes(host["peak_rss_bytes"]));
  }
  return rows;
}

std::string WithSpread(const Json& spread) {
  if (spread.is_null()) {
    return "-";
  }
  return Cat(Time(spread["mean"]),
             spread["values"].size() > 1 ? " +- " + Time(spread["stdev"]) : "");
}

std::string GainRow(std::string_view label, const Json& gain, bool with_re_read = true) {
  if (gain.is_null()) {
    return "";
  }
  const Json& overhead = gain["first_touch"]["overhead"];
  return Row(label, Fixed(gain["first_touch"]["wall"], 2, "x"), " on first touch",
             with_re_read ? Cat(", ", Fixed(gain["re_read"]["wall"], 2, "x"), " on re-read") : "",
             overhead.is_null() ? "" : Cat("; overhead per group ", Fixed(overhead, 2, "x")));
}

}  // namespace

std::string RunSummary(const Json& result) {
  const Json& time = result["time"];
  const Json& cpu = result["cpu"];
  const double other = cpu["other_s"].is_null()
                           ? 0
                           : cpu["other_s"].get<double>() / cpu["available_cores"].get<double>() /
                                 result["wall_s"].get<double>();
  return Cat(
      Heading(Cat("Run with ", Text(result["reader"]), result["cached"] == true ? " (CACHED)" : "",
                  result["too_short"] ? " (TOO SHORT to measure)" : "",
                  other >= kNotableShare
                      ? Cat(" (BUSY HOST: other work took ", FormatShare(other), " of the cores)")
                      : ""),
              result),
      Row("work", FormatCount(result["accelerators"], "accelerator"), ", ",
          FormatCount(result["steps"], "step"), ", ", Text(result["samples"]), " samples (",
          Text(result["dropped_samples"]), " dropped), ", Bytes(result["payload_bytes"]), " in ",
          Time(result["wall_s"])),
      Row("AU", Fixed(result["au_percent"], 2, "%"), " over DLIO's measured interval, ",
          Fixed(result["au_whole_run_percent"], 2, "%"), " over the whole run"),
      RateRow("measured", result["rates"]["window"]),
      RateRow("sustained", result["rates"]["sustained"]),
      RateRow("whole run", result["rates"]["whole_run"]),
      Row("CPU", Time(result["cpu_s"]), ", ", Fixed(result["cpu"]["cores"], 2), " cores, ",
          Fixed(result["cpu"]["s_per_gb"], 3, " s per GB")),
      Row("workers", Time(time["storage_wait_s"]), " waiting for storage, ", Time(time["decode_s"]),
          " decoding, ", Time(time["blocked_s"]), " waiting for each other, memory or a core"),
      Row("other work", Time(result["cpu"]["other_s"]), " of CPU on the same cores"),
      StorageRows(result),
      Row("cache", Text(result["cache"]["hits"]), " hits, ", Text(result["cache"]["misses"]),
          " misses"),
      Row("memory", "peak ", Bytes(result["peak_rss_bytes"]), " of ",
          Bytes(result["memory"]["limit_bytes"])),
      result["ranks"] == 1 ? "" : HostRows(result["hosts"]), LatencyRows(result));
}

std::string VerifySummary(const Json& result) {
  std::string text =
      Heading(result["match"] ? "The readers deliver the same samples in the same order"
                              : "The readers DIFFER",
              result);
  for (const Json& reader : result["readers"]) {
    text +=
        Row(Text(reader["reader"]), Text(reader["samples"]), " of ", Text(result["samples_total"]),
            " samples compared (", Fixed(reader["coverage_percent"], 1, "%"), ")",
            reader["match"] ? "" : " before the first difference");
  }
  return text;
}

std::string MicrobenchSummary(const Json& result) {
  constexpr std::string_view kCells = "{:<13}{:>22}{:>22}{:>22}{:>7}{:>10}";
  std::string text =
      Heading(Cat(FormatCount(result["reads"], "row-group read"), " from ", Text(result["file"]),
                  ", mean and deviation of ", FormatCount(result["repeats"], "repeat")),
              result) +
      Row("reader",
          fmt::format(kCells, "pass", "wall", "CPU", "overhead per group", "opens", "memory"));
  for (const Json& reader : result["readers"]) {
    for (const std::string pass : {"first_touch", "re_read"}) {
      const Json& own = reader[pass];
      text += Row(Text(reader["reader"]),
                  fmt::format(kCells, pass == "re_read" ? "re-read" : "first touch",
                              WithSpread(own["wall_s"]), WithSpread(own["cpu_s"]),
                              WithSpread(own["overhead_per_group_s"]), Text(own["opens"]),
                              Bytes(reader["peak_rss_bytes"])));
    }
  }
  const Json& gains = result["gains"];
  return text + GainRow("handle's gain", gains["handle"]) +
         GainRow("cache's gain", gains["cache"]) + GainRow("paged's gain", gains["paged"], false);
}

int PrintResult(const Json& result, size_t shown, bool as_json,
                std::string (*summarize)(const Json&)) {
  for (; shown < result["warnings"].size(); ++shown) {
    Warn(result["warnings"][shown]);
  }
  if (as_json) {
    PrintJson(result);
  } else {
    std::cout << summarize(result) << std::flush;
  }
  return result["complete"] ? kExitDone : kExitInterrupted;
}

}  // namespace pqfeed
