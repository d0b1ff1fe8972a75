// Merges the ranks' records into the result of a run.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/checked.h"
#include "base/fail.h"
#include "base/units.h"
#include "common/statistics.h"
#include "probe/host.h"
#include "run/result.h"
#include "run/run.h"
#include "run/totals.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

Json MeanOrNull(const std::vector<double>& values) {
  return values.empty() ? Json() : Json(Mean(values));
}

class Summary {
 public:
  explicit Summary(const RunMeasurements& run)
      : run_(run),
        plan_(run.plan),
        accelerators_(static_cast<double>(plan_.accelerators * run.ranks.size())),
        all_(TotalOf(run.ranks)),
        result_(NewResult("run", plan_.data, run.dataset, run.backend, plan_.workload)) {}

  Json Build() && {
    AddHeadline();
    AddEpochs();
    AddCached();
    AddRates();
    AddPart();
    AddWorkers();
    AddStorage();
    AddMemory();
    AddLatency();
    AddAccelerators();
    AddHosts();
    AddContention();
    AddWarnings();
    return std::move(result_);
  }

 private:
  bool Computes() const { return plan_.workload.computation_time > 0; }
  Json Utilization(const Totals& totals) const {
    return Computes() ? MeanOrNull(totals.au_percent) : Json();
  }

  void AddHeadline() {
    const RankRecord& first = run_.ranks.front();
    const uint64_t steps_needed = StepsNeeded(plan_.workload.prefetch_size);
    result_.update(
        {{"complete", run_.complete},
         {"timed_out", run_.timed_out},
         {"reader", Name(plan_.reader)},
         {"page_cache", Name(plan_.settings.PageCacheFor(plan_.workload))},
         {"wrap_around", plan_.wrap_around},
         {"accelerators", plan_.accelerators * run_.ranks.size()},
         {"ranks", run_.ranks.size()},
         {"start", FormatLocalTime(first.unix_start)},
         {"end", FormatLocalTime(UnixSeconds())},
         {"steps", all_.steps},
         {"steps_needed", steps_needed},
         // Each epoch's measured interval starts with a full prefetch queue, so more are no cure.
         {"too_short", all_.longest_epoch_steps < steps_needed},
         {"samples", all_.samples},
         {"payload_bytes", all_.payload_bytes},
         {"dropped_samples", first.dropped_per_epoch * first.epochs.size()},
         {"wall_s", all_.usage.wall_s},
         {"open_s", all_.open_s},
         {"first_batch_s", all_.steps > 0 ? Json(all_.first_open_s + all_.first_batch_s) : Json()},
         {"cpu_s", all_.usage.cpu_s},
         {"au_percent", Utilization(all_)},
         {"au_stdev_percent",
          Utilization(all_).is_null() ? Json() : Json(Deviation(all_.au_percent))},
         {"au_whole_run_percent",
          Computes() ? RatioOrNull(100 * all_.compute_s / accelerators_, all_.usage.wall_s)
                     : Json()}});
  }

  void AddEpochs() {
    Json& epochs = result_["epochs"] = Json::array();
    const RankRecord& first = run_.ranks.front();
    for (size_t index = 0; index < first.epochs.size(); ++index) {
      const Totals epoch = TotalOfEpoch(run_.ranks, index);
      epochs.push_back({{"epoch", index + 1},
                        {"complete", first.epochs[index].complete},
                        {"first_step", first.epochs[index].first_step},
                        {"steps", epoch.steps},
                        {"samples", epoch.samples},
                        {"payload_bytes", epoch.payload_bytes},
                        {"dropped_samples", first.dropped_per_epoch},
                        {"wall_s", epoch.usage.wall_s},
                        {"cpu_s", epoch.usage.cpu_s},
                        {"au_percent", Utilization(epoch)},
                        {"samples_per_s", MeanOrNull(epoch.samples_per_s)},
                        {"io",
                         {{"opens", epoch.usage.opens},
                          {"reads", epoch.usage.reads},
                          {"bytes", epoch.usage.bytes}}},
                        {"stored_bytes", epoch.usage.stored_bytes},
                        {"supplied_bytes", epoch.supplied_bytes},
                        {"supplied_by", first.epochs[index].supplied_by},
                        {"resident_bytes", epoch.resident_bytes},
                        {"repeated", first.epochs[index].repeated},
                        {"cached", Cached(epoch)}});
    }
  }

  std::optional<bool> Cached(const Totals& epoch) const {
    return plan_.reader == ReaderKind::kNull
               ? false
               : IsCached(epoch.supplied_bytes, epoch.usage.stored_bytes);
  }

  void AddCached() {
    const size_t epochs = run_.ranks.front().epochs.size();
    result_["cached"] = false;
    for (size_t index = 0; index < std::min<size_t>(epochs, plan_.workload.epochs); ++index) {
      if (const Totals epoch = TotalOfEpoch(run_.ranks, index); Cached(epoch) != false) {
        return MarkCached(Cat("epoch ", index + 1), epoch);
      }
    }
    // There may be thousands of repetitions, of which an odd one changes no figure.
    if (Cached(all_) != false) {
      MarkCached("the run", all_);
    }
  }

  void MarkCached(const std::string& what, const Totals& epoch) {
    result_["cached"] = Cached(epoch);
    std::string warning =
        epoch.supplied_bytes
            ? Cat(what, " was cached: storage supplied ", FormatBytes(*epoch.supplied_bytes),
                  " of its samples' ", FormatBytes(epoch.usage.stored_bytes))
            : Cat("it is unknown how much of ", what,
                  " storage supplied: the kernel keeps no count");
    if (epoch.resident_bytes > 0) {
      warning += Cat("; eviction left ", FormatBytes(*epoch.resident_bytes), " in the page cache");
    }
    result_["warnings"].push_back(warning);
  }

  Json Rate(double samples, double bytes, double seconds) const {
    if (seconds <= 0) {
      return nullptr;
    }
    return {{"samples_per_s", samples / seconds},
            {"gb_per_s", bytes / 1e9 / seconds},
            {"samples_per_s_per_accelerator", samples / seconds / accelerators_},
            {"gb_per_s_per_accelerator", bytes / 1e9 / seconds / accelerators_}};
  }

  void AddRates() {
    const double measured_s = all_.samples_per_s.empty() ? 0 : 1;
    result_["rates"] = {
        {"window", Rate(Mean(all_.samples_per_s), Mean(all_.bytes_per_s), measured_s)},
        {"sustained", Rate(all_.samples, all_.payload_bytes, all_.usage.wall_s - all_.open_s)},
        {"whole_run", Rate(all_.samples, all_.payload_bytes, all_.usage.wall_s)}};
    result_["timeline"] = Json::array();
    for (const auto& [seconds, steps] : run_.ranks.front().timeline) {
      result_["timeline"].push_back({seconds, Share(all_.samples, steps, all_.steps)});
    }
  }

  /// What it takes to judge a whole epoch by a run that read only some of its rows.
  void AddPart() {
    const DatasetInfo& dataset = run_.dataset;
    const uint64_t steps = all_.longest_epoch_steps;
    Json& part = result_["part"];
    const double row_size =
        Ratio(all_.usage.stored_bytes, all_.usage.rows * Ratio(dataset.stored_bytes, dataset.rows));
    // By rows or by bytes: the rows that fill no last batch may be the long ones.
    if (all_.usage.rows > 0 &&
        steps * plan_.workload.batch_size * accelerators_ * std::min(1.0, row_size) <
            0.9 * dataset.rows) {
      double bytes = 0;
      double weighted = 0;
      for (const DataFile& file : dataset.files) {
        bytes += file.bytes;
        weighted += file.bytes * Ratio(file.bytes, file.rows);
      }
      part["row_size"] = row_size;
      part["long_row_size"] = plan_.workload.sample_shuffle != Shuffle::kNone
                                  ? 1
                                  : weighted * dataset.rows / bytes / bytes;
    }
    // Waits in the first third, while the reads get ahead, come once. Later ones are taken to
    // recur.
    const RankRecord& first = run_.ranks.front();
    const double longer = plan_.wrap_around ? kRuleSteps : std::min(kRuleSteps, first.epoch_steps);
    if (Computes() && first.epochs.size() == 1 && steps < longer && first.timeline.size() >= 3) {
      const double step_s = plan_.workload.computation_time;
      const auto [early_s, early] = first.timeline[first.timeline.size() / 3];
      const auto [end_s, end] = first.timeline.back();
      const double later_s = (end_s - early_s) / (end - early) * (longer - early);
      part["longer_au_percent"] = std::min(
          100.0, 100 * (longer - 1) * step_s / (early_s - all_.first_batch_s - step_s + later_s));
    }
  }

  void AddWorkers() {
    Json& workers = result_["workers"] = Json::array();
    WorkerStats sum;
    size_t accelerator = 0;
    for (const RankRecord& rank : run_.ranks) {
      for (const std::vector<WorkerStats>& pool : rank.workers) {
        for (const WorkerStats& worker : pool) {
          workers.push_back({{"accelerator", accelerator},
                             {"samples", worker.samples},
                             {"cpu_s", Seconds(worker.cpu_ns)},
                             {"busy_s", Seconds(worker.busy_ns)},
                             {"storage_wait_s", Seconds(worker.storage_ns)}});
          sum.cpu_ns += worker.cpu_ns;
          sum.busy_ns += worker.busy_ns;
          sum.storage_ns += worker.storage_ns;
        }
        ++accelerator;
      }
    }
    result_["cpu"] = {{"cores", RatioOrNull(all_.usage.cpu_s, all_.usage.wall_s)},
                      {"s_per_gb", RatioOrNull(all_.usage.cpu_s * 1e9, all_.payload_bytes)},
                      {"workers_s", Seconds(sum.cpu_ns)},
                      {"digest_s", all_.digest_cpu_s}};
    // A worker cannot have decoded for longer than it ran.
    const uint64_t outside_ns = sum.busy_ns - std::min(sum.busy_ns, sum.storage_ns);
    const uint64_t decode_ns = std::min(outside_ns, sum.cpu_ns);
    result_["time"] = {{"busy_s", Seconds(sum.busy_ns)},
                       {"storage_wait_s", Seconds(sum.storage_ns)},
                       {"decode_s", Seconds(decode_ns)},
                       {"blocked_s", Seconds(outside_ns - decode_ns)},
                       {"memory_wait_s", all_.usage.memory_wait_s},
                       {"core_wait_s", all_.usage.core_wait_s},
                       {"busiest_thread_s", all_.usage.busiest_thread_s / run_.ranks.size()},
                       {"compute_s", all_.compute_s / accelerators_},
                       {"batch_wait_s", all_.batch_wait_s / accelerators_},
                       {"barrier_wait_s", all_.barrier_wait_s / accelerators_}};
  }

  void AddStorage() {
    const ReaderStats reader = TotalOfReaders(run_.ranks);
    const Usage& usage = all_.usage;
    result_["io"] = {{"opens", reader.io.opens},
                     {"reads", reader.io.reads},
                     {"bytes", reader.io.bytes},
                     {"retries", reader.io.retries},
                     {"mapped_reads", reader.io.mapped_reads},
                     {"mapped_bytes", reader.io.mapped_bytes},
                     {"iops", RatioOrNull(reader.io.reads, usage.wall_s)},
                     {"bytes_per_s", RatioOrNull(reader.io.bytes, usage.wall_s)},
                     {"mean_request_bytes", RatioOrNull(reader.io.bytes, reader.io.reads)},
                     {"amplification", RatioOrNull(reader.io.bytes, all_.payload_bytes)},
                     {"footer_parses", reader.footer_parses},
                     {"requests", reader.io.requests.empty() ? Json() : Json(reader.io.requests)}};
    result_["storage"] = {{"kernel_read_bytes", usage.kernel_bytes}, {"device", nullptr}};
    if (usage.device_reads && usage.device_bytes) {
      result_["storage"]["device"] = {
          {"kind", run_.backend.is_nfs() ? "nfs_mount" : "block_device"},
          {"reads", *usage.device_reads},
          {"bytes", *usage.device_bytes},
          {"iops", RatioOrNull(*usage.device_reads, usage.wall_s)},
          {"mean_latency_s", RatioOrNull(usage.device_wait_s, *usage.device_reads)},
          {"queue_depth", RatioOrNull(usage.device_wait_s, usage.wall_s)},
          {"mean_request_bytes", RatioOrNull(*usage.device_bytes, *usage.device_reads)}};
    }
    result_["cache"] = {{"hits", reader.cache_hits},
                        {"misses", reader.cache_misses},
                        {"limit_bytes", plan_.settings.cache_bytes}};
    result_["row_groups"] = {{"loads", reader.group_loads},
                             {"overhead_s", Seconds(reader.group_overhead_ns)}};
    result_["routes"] = reader.routes;
  }

  void AddMemory() {
    const RankRecord& largest =
        *std::ranges::max_element(run_.ranks, {}, &RankRecord::peak_rss_bytes);
    result_["peak_rss_bytes"] = largest.peak_rss_bytes;
    result_["memory"] = {{"limit_bytes", largest.reader.memory_limit_bytes},
                         {"needed_bytes", largest.needed_bytes},
                         {"process_bytes", largest.process_bytes},
                         {"peak_charged_bytes", largest.reader.memory_peak_bytes}};
  }

  void AddLatency() {
    for (const auto& [name, unused] : run_.ranks.front().latency) {
      Histogram merged;
      for (const RankRecord& rank : run_.ranks) {
        merged.Merge(rank.latency.at(name));
      }
      const bool empty = merged.count() == 0;
      Json& latency = result_["latency"][name] = {
          {"count", merged.count()},
          {"mean_s", empty ? Json() : Json(merged.MeanNanoseconds() * 1e-9)},
          {"histogram", Json::array()}};
      for (const auto& [key, percent] : std::map<std::string, double>{
               {"p50_s", 50}, {"p90_s", 90}, {"p99_s", 99}, {"p999_s", 99.9}, {"max_s", 100}}) {
        latency[key] = empty ? Json() : Json(Seconds(merged.Percentile(percent)));
      }
      for (const auto& [bound, count] : merged.buckets()) {
        latency["histogram"].push_back({Seconds(bound), count});
      }
    }
  }

  void AddAccelerators() {
    Json& listed = result_["by_accelerator"] = Json::array();
    for (size_t rank = 0; rank < run_.ranks.size(); ++rank) {
      for (size_t index = 0; index < plan_.accelerators; ++index) {
        const Totals own = TotalOfAccelerator(run_.ranks[rank], index);
        listed.push_back(
            {{"accelerator", listed.size()},
             {"rank", rank},
             {"samples", own.samples},
             {"au_percent", Utilization(own)},
             {"samples_per_s", MeanOrNull(own.samples_per_s)},
             {"gb_per_s", own.bytes_per_s.empty() ? Json() : Json(Mean(own.bytes_per_s) / 1e9)}});
      }
    }
  }

  void AddHosts() {
    std::vector<std::string> names;
    std::map<std::string, std::vector<RankRecord>> ranks_of;
    for (const RankRecord& rank : run_.ranks) {
      const std::string name = Unpack(rank.host).at("name");
      if (!ranks_of.contains(name)) {
        names.push_back(name);
      }
      ranks_of[name].push_back(rank);
    }
    for (const std::string& name : names) {
      result_["hosts"].push_back(Host(ranks_of[name]));
    }
  }

  Json Host(const std::vector<RankRecord>& ranks) const {
    std::set<int> cores;
    uint64_t peak_rss_bytes = 0;
    for (const RankRecord& rank : ranks) {
      cores.insert(rank.cores.begin(), rank.cores.end());
      peak_rss_bytes += rank.peak_rss_bytes;
    }
    const Totals own = TotalOf(ranks);
    Json host = Unpack(ranks.front().host);
    const Json& quota = host.at("cpu_quota_cores");
    const auto allowed = static_cast<double>(cores.size());
    const double usable = quota.is_null() ? allowed : std::min(allowed, quota.get<double>());
    // What was neither idle nor ours. Under a quota, other work on spare cores costs us nothing.
    Json other_s;
    if (own.usage.unclaimed_s) {
      const double unclaimed_s =
          *own.usage.unclaimed_s / static_cast<double>(ranks.size()) * allowed;
      other_s = std::max(
          0.0, usable * own.usage.wall_s - unclaimed_s - own.usage.cpu_s - own.digest_cpu_s);
    }
    host.update({{"usable_cores", static_cast<uint64_t>(std::ceil(usable))},
                 {"available_cores", usable},
                 {"other_cpu_s", other_s},
                 {"ranks", ranks.size()},
                 {"accelerators", ranks.size() * plan_.accelerators},
                 {"samples", own.samples},
                 {"payload_bytes", own.payload_bytes},
                 {"io_bytes", own.usage.bytes},
                 {"cpu_s", own.usage.cpu_s},
                 {"au_percent", Utilization(own)},
                 {"peak_rss_bytes", peak_rss_bytes}});
    return host;
  }

  void AddContention() {
    double cores = 0;
    std::optional<double> other_s = 0;
    for (const Json& host : result_["hosts"]) {
      cores += host.at("available_cores").get<double>();
      const Json& own = host.at("other_cpu_s");
      other_s =
          other_s && !own.is_null() ? std::optional(*other_s + own.get<double>()) : std::nullopt;
    }
    result_["cpu"].update({{"available_cores", cores}, {"other_s", other_s}});
  }

  void AddWarnings() {
    Json& warnings = result_["warnings"];
    std::set<std::string> seen;
    for (const RankRecord& rank : run_.ranks) {
      for (const std::string& warning : rank.warnings) {
        if (seen.insert(warning).second) {
          warnings.push_back(warning);
        }
      }
    }
    if (run_.complete && all_.steps == 0) {
      warnings.push_back(fmt::format(
          "too short to measure: {} rows do not fill a batch of {} for each of {} accelerators",
          run_.dataset.rows, plan_.workload.batch_size, accelerators_));
    } else if (result_["too_short"].get<bool>()) {
      warnings.push_back(fmt::format(
          "too short to measure: {} steps an epoch, where it takes {} to outlast the prefetch",
          all_.longest_epoch_steps, result_["steps_needed"].get<uint64_t>()));
    }
    if (Computes() && all_.late_s > 0.05 * all_.compute_s) {
      warnings.push_back(
          "the host woke the accelerators over 5% late, with their batches ready; that counts as "
          "waiting, and lowers AU");
    }
    if (!plan_.digests.empty()) {
      warnings.push_back("hashing for --digests takes time, which lowers AU and the rates");
    }
  }

  const RunMeasurements& run_;
  const RunPlan& plan_;
  const double accelerators_;
  const Totals all_;
  Json result_;
};

}  // namespace

Json RunResult(const RunMeasurements& run) { return Summary(run).Build(); }

}  // namespace pqfeed
