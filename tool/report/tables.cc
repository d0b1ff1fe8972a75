#include "report/tables.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/fail.h"
#include "base/units.h"
#include "evaluate/findings.h"
#include "evaluate/wording.h"
#include "report/labels.h"

namespace pqfeed {
namespace {

using Rows = std::vector<Cells>;

template <typename Value, typename Format>
std::string Cell(const std::optional<Value>& value, Format format) {
  return value ? format(*value) : kNoFigure;
}

std::string Figure(std::optional<double> value, double scale = 1) {
  return Cell(value, [&](double known) { return FormatFigure(known * scale); });
}

std::string Percent(const std::optional<Spread>& value) {
  return value ? FormatAu(*value) : kNoFigure;
}

std::optional<double> Quotient(std::optional<double> dividend, double divisor) {
  return dividend && divisor > 0 ? std::optional(*dividend / divisor) : std::nullopt;
}

std::string HeadroomCell(const Outcome& outcome) {
  return outcome.headroom > 0 ? Cat(FormatFigure(outcome.headroom), "×") : kNoFigure;
}

std::string LimitCell(Limit limit) {
  return limit == Limit::kNotFound ? kNoFigure
                                   : std::string(limit == Limit::kCpu ? "CPU" : Name(limit));
}

/// What follows figures of a device that other programs read from too.
std::string SharedMark(const Measurement& run) {
  return LoadOf(run, {}).value_or(Load{}).other_read_share > 0.1 ? " (shared)" : "";
}

/// The place and the reader come before the cells of each of its rows.
Document::Table ByReader(const Assessment& assessment,
                         const std::function<Rows(const Outcome&)>& rows_of) {
  Rows rows;
  for (const Outcome& outcome : assessment.outcomes()) {
    for (const Cells& cells : rows_of(outcome)) {
      Cells& row = rows.emplace_back(PlaceCells(assessment, outcome));
      row.emplace_back("reader", outcome.reader);
      row.insert(row.end(), cells.begin(), cells.end());
    }
  }
  return TableOf(rows);
}

/// The same for the readers whose last run pqfeed measured.
Document::Table ByLastRun(const Assessment& assessment,
                          const std::function<Rows(const Outcome&, const Measurement&)>& rows_of) {
  return ByReader(assessment, [&](const Outcome& outcome) {
    const Measurement* run = outcome.last_run();
    return run != nullptr && run->Find("/cpu_s") ? rows_of(outcome, *run) : Rows();
  });
}

std::string TopRateCell(const Outcome& outcome) {
  if (outcome.top_rate) {
    return FormatSpread(*outcome.top_rate) + TopRateMark(outcome);
  }
  return outcome.rate_bound > 0 ? "< " + FormatFigure(outcome.rate_bound) : kNoFigure;
}

Cells ReaderCells(const Outcome& outcome, bool brief) {
  const double bytes = static_cast<double>(outcome.measured->dataset.sample_bytes);
  const auto bandwidth = [&](const Spread& rate) { return FormatBandwidth(rate.mean * bytes); };
  const bool limited = outcome.verdict() != Verdict::kGo &&
                       (!outcome.is_reference() || outcome.target().full_rate() == 0);
  const Measurement* top = outcome.unpaced.empty() ? nullptr : outcome.unpaced.back();
  std::optional<double> fetched;
  if (top != nullptr) {
    fetched = top->Find("/storage/kernel_read_bytes");
    fetched = Quotient(fetched ? fetched : top->Find("/io/bytes"), top->Number("/wall_s"));
  }
  return {{"verdict", Cat(Name(outcome.verdict()), outcome.cached ? " (cached)" : "")},
          {"limit", limited ? LimitCell(outcome.judgement.limit) : kNoFigure},
          {"utilization", Percent(outcome.utilization_percent())},
          {"as DLIO counts it", brief ? "" : Percent(outcome.au_percent)},
          {"samples/s", Cell(outcome.rate, FormatSpread)},
          {"bytes/s", brief ? "" : Cell(outcome.rate, bandwidth)},
          {"top samples/s", TopRateCell(outcome)},
          {"top bytes/s", Cell(outcome.top_rate, bandwidth)},
          {"from storage, in all",
           brief && outcome.target().full_rate() > 0 ? "" : Cell(fetched, FormatBandwidth)},
          {"measured for (s)", brief || top == nullptr ? "" : Figure(top->seconds())},
          {"headroom", HeadroomCell(outcome)}};
}

Cells StorageCells(const Measurement& run) {
  const std::string seen = run.storage_pointer();
  const double wall_s = run.Number("/wall_s");
  const std::optional<double> reads = run.Find(seen + "/reads");
  const std::optional<double> latency_s =
      run.Find(seen == "/io" ? "/latency/request/mean_s" : seen + "/mean_latency_s");
  const std::string counter =
      seen == "/io" ? "S3 client"
                    : (run.At(seen + "/kind") == "nfs_mount" ? "NFS mount" : "block device");
  return {
      {"run", RunName(run)},
      {"opens", GroupThousands(run.Number("/io/opens"))},
      {"pqfeed's requests", GroupThousands(run.Number("/io/reads"))},
      {"mean size", Cell(Quotient(run.Number("/io/bytes"), run.Number("/io/reads")), FormatBytes)},
      {"storage's reads", Cell(reads, GroupThousands)},
      {"IOPS", Figure(Quotient(reads, wall_s))},
      {"mean read", Cell(Quotient(run.Find(seen + "/bytes"), reads.value_or(0)), FormatBytes)},
      {"mean latency (ms)", Figure(latency_s, 1e3)},
      {"queue depth", Figure(latency_s, Ratio(reads.value_or(0), wall_s))},
      {"counted by", reads ? counter + SharedMark(run) : kNoFigure}};
}

Cells NeedsCells(const Json& needs, const Measurement& run, double times,
                 const std::string& suffix) {
  const std::optional<double> iops = NumberOf(needs.at("storage_iops"));
  const double bytes_per_s = iops ? *iops * needs.at("storage_request_bytes").get<double>()
                                  : needs.at("storage_bytes_per_s").get<double>();
  return {{"cores" + suffix, Figure(NumberOf(needs.at("cores")), times)},
          {"memory" + suffix, FormatBytes(needs.at("memory_bytes").get<double>() * times)},
          {"from storage" + suffix, FormatBandwidth(bytes_per_s * times) + SharedMark(run)},
          {"IOPS" + suffix, Figure(iops, times) + SharedMark(run)}};
}

}  // namespace

std::string TopRateMark(const Outcome& outcome) { return outcome.unpaced.empty() ? " †" : ""; }

std::string RunName(const Measurement& run) {
  return run.task.is_paced() ? "with compute time" : "no compute time";
}

std::vector<std::string> LatenciesOf(const Measurement& run) {
  std::vector<std::string> names = {"sample", "batch"};
  if (run.IsRemote() || run.At("/page_cache") == "bypass") {
    names.emplace_back("request");
  }
  return names;
}

Document::Table VerdictTable(const Assessment& assessment) {
  const auto verdict = [](const Answer& answer) {
    return answer.was_run ? std::string(Name(answer.judgement.verdict)) : kNoFigure;
  };
  const auto where = [](const Answer& answer) {
    return answer.was_run ? Cat(answer.who->reader, " on ", answer.who->measured->backend,
                                ", headroom ", HeadroomCell(*answer.who))
                          : kNoFigure;
  };
  Rows rows;
  for (const Group& group : assessment.groups()) {
    const Case& first = group.first();
    if (first.target.full_rate() > 0 && group.format.was_run) {
      rows.push_back(
          {{"evaluation", assessment.plan() ? "" : group.format.who->record->name},
           {"demand", DemandName(first)},
           {"layout", assessment.plan() ? Cat("row_group_size=", first.dataset.group_rows)
                                        : LayoutName(first)},
           {"with the persistent reader", verdict(group.persistent)},
           {"its worst case", where(group.persistent)},
           {"Parquet as a format", verdict(group.format)},
           {"the best reader's worst case", where(group.format)}});
    }
  }
  return TableOf(rows.size() > 1 ? rows : Rows());
}

Document::Table ReaderTable(const Assessment& assessment, bool brief) {
  Rows rows;
  Cells last_target;
  for (const Outcome& outcome : assessment.outcomes()) {
    Cells row = PlaceCells(assessment, outcome);
    row.emplace_back("reader", outcome.reader);
    std::ranges::move(ReaderCells(outcome, brief), std::back_inserter(row));

    const Target& target = outcome.target();
    const std::string rate = Figure(target.pass_rate());
    const std::string bytes =
        FormatBandwidth(target.pass_rate() * outcome.measured->dataset.sample_bytes);
    std::map<std::string, std::string> needed = {
        {"reader", "target"},    {"utilization", FormatAu(target.au_percent)},
        {"samples/s", rate},     {"bytes/s", brief ? "" : bytes},
        {"top samples/s", rate}, {"top bytes/s", bytes},
        {"headroom", "1.00×"}};
    Cells target_row = row;
    for (auto& [label, cell] : target_row) {
      cell = needed[label];
    }
    if (target.pass_rate() > 0 && std::exchange(last_target, target_row) != target_row) {
      rows.push_back(target_row);
    }
    rows.push_back(row);
  }
  return TableOf(rows);
}

Document::Table CapacityTable(const Assessment& assessment) {
  return ByReader(assessment, [](const Outcome& outcome) -> Rows {
    if (!outcome.capacity) {
      return {};
    }
    const Capacity& capacity = *outcome.capacity;
    const Machine& machine = outcome.record->machine;
    const Trial* largest = outcome.at_capacity();
    const Json needs = largest != nullptr ? NeedsOf(*largest) : Json();
    const std::string count = Cat(capacity.accelerators * machine.ranks / machine.hosts,
                                  capacity.at_least ? " or more" : "");
    return {
        {{"accelerators per host", capacity.at_least && largest == nullptr ? "unknown" : count},
         {"limit", LimitCell(capacity.limit)},
         {"dataset", FormatBytes(outcome.measured->dataset.stored_bytes) +
                         (largest != nullptr && largest->last_run()->reread ? ", re-read" : "")},
         {"cores each", needs.is_null() ? kNoFigure : Figure(NumberOf(needs.at("cores")))},
         {"memory each", needs.is_null() ? kNoFigure : FormatBytes(needs.at("memory_bytes"))}}};
  });
}

Document::Table LoadTable(const Assessment& assessment) {
  return ByReader(assessment, [](const Outcome& outcome) -> Rows {
    if (!outcome.load) {
      return {};
    }
    const Load& load = *outcome.load;
    const auto if_any = [](double share) { return share > 0 ? FormatShare(share) : kNoFigure; };
    return {
        {{"run", RunName(*outcome.limiting_run)},
         {"cores used", FormatShare(load.cpu_share)},
         {"by our S3 server", if_any(load.server_cpu_share)},
         {"by other work", Cell(load.other_cpu_share, FormatShare)},
         {"busiest thread", if_any(load.busiest_thread_share)},
         {"workers waiting for reads", FormatShare(load.storage_share)},
         {"for memory", FormatShare(load.memory_share)},
         {"cores needed to pass", load.cores_needed > 0 ? Figure(load.cores_needed) : kNoFigure}}};
  });
}

Document::Table CpuTable(const Assessment& assessment) {
  return ByLastRun(assessment, [](const Outcome& outcome, const Measurement& run) -> Rows {
    std::vector<double> workers_s;
    for (const Json& worker : run.At("/workers")) {
      workers_s.push_back(worker.at("cpu_s"));
    }
    const Spread workers = SpreadOf(workers_s).value_or(Spread{});
    return {{{"run time (s)", Figure(run.Find("/wall_s"))},
             {"CPU time (s)", Figure(run.Find("/cpu_s"))},
             {"cores used", Figure(Quotient(run.Find("/cpu_s"), run.Number("/wall_s")))},
             {"CPU-s per GB", Cell(outcome.cpu_s_per_gb(), FormatSpread)},
             {"workers", GroupThousands(workers.count)},
             {"CPU per worker, mean (s)", Figure(workers.mean)},
             {"busiest worker (s)", Figure(workers.max)},
             {"peak memory", Cell(run.Find("/peak_rss_bytes"), FormatBytes)}}};
  });
}

Document::Table StorageTable(const Assessment& assessment) {
  return ByLastRun(assessment, [](const Outcome& outcome, const Measurement& run) {
    Rows rows = {StorageCells(run)};
    if (run.task.is_paced() && !outcome.unpaced.empty() && outcome.unpaced.back()->Find("/cpu_s")) {
      rows.push_back(StorageCells(*outcome.unpaced.back()));
    }
    return rows;
  });
}

Document::Table LatencyTable(const Assessment& assessment) {
  return ByLastRun(assessment, [](const Outcome&, const Measurement& run) {
    Rows rows;
    for (const std::string& name : LatenciesOf(run)) {
      Cells& row = rows.emplace_back(Cells{{"time for", "a " + name}});
      for (const char* key : {"p50", "p90", "p99", "max"}) {
        row.emplace_back(Cat(key, " (ms)"),
                         Figure(run.Find(Cat("/latency/", name, "/", key, "_s")), 1e3));
      }
    }
    return rows;
  });
}

Document::Table MicrobenchTable(const Assessment& assessment) {
  Rows rows;
  for (const Outcome& outcome : assessment.outcomes()) {
    const Case& measured = *outcome.measured;
    for (const char* reader : {"reopen", "handle", "persistent", "paged"}) {
      const Json own =
          outcome.reader == measured.readers.front() ? MicrobenchOf(measured, reader) : Json();
      for (const auto& [key, name] :
           own.is_null() ? Cells() : Cells{{"first_touch", "first"}, {"re_read", "again"}}) {
        const Json& pass = own.at(key);
        const auto mean = [&](const char* figure) {
          return NumberOf(pass.contains(figure) ? pass.at(figure).at("mean") : Json());
        };
        Cells& row = rows.emplace_back(PlaceCells(assessment, outcome));
        row.insert(row.end(),
                   {{"reader", reader},
                    {"read", name},
                    {"row groups", measured.ResultOf(Task::Kind::kMicrobench).at("reads").dump()},
                    {"wall time (ms)", Figure(mean("wall_s"), 1e3)},
                    {"CPU time (ms)", Figure(mean("cpu_s"), 1e3)},
                    {"of which kernel (ms)", Figure(mean("kernel_cpu_s"), 1e3)},
                    {"page faults", Cell(mean("page_faults"), GroupThousands)},
                    {"opens", GroupThousands(pass.at("opens"))},
                    {"overhead per group (ms)", Figure(OverheadSeconds(pass), 1e3)}});
      }
    }
  }
  return TableOf(rows);
}

Document::Table CriteriaTable(const Assessment& assessment) {
  Rows rows;
  for (const Record& record : assessment.records()) {
    const std::vector<std::string>& readers = record.cases.front().readers;
    for (const Check& check : PersistentReaderCriteria(record)) {
      if (check.met && std::ranges::count(readers, "persistent") > 0) {
        rows.push_back({{"evaluation", record.name},
                        {"criterion", check.name},
                        {"result", *check.met ? "met" : "not met"},
                        {"evidence", check.evidence}});
      }
    }
  }
  return TableOf(rows);
}

Document::Table NeedsTable(const Assessment& assessment) {
  return ByLastRun(assessment, [&](const Outcome& outcome, const Measurement& run) -> Rows {
    const Json needs = NeedsOf(outcome);
    if (needs.is_null() || outcome.is_reference()) {
      return {};
    }
    if (!assessment.plan()) {
      return {NeedsCells(needs, run, 1, "")};
    }
    const Projection& scale = assessment.plan()->projection;
    Cells row = NeedsCells(needs, run, scale.accelerators_per_host, ", a host");
    row.insert(row.begin(), {"measured verdict", std::string(Name(outcome.verdict()))});
    if (scale.hosts > 1) {
      std::ranges::move(NeedsCells(needs, run, scale.accelerators_per_host * scale.hosts,
                                   ", " + FormatCount(scale.hosts, "host")),
                        std::back_inserter(row));
    }
    return {row};
  });
}

}  // namespace pqfeed
