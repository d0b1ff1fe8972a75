#include "evaluate/results_file.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "base/fail.h"
#include "evaluate/findings.h"
#include "evaluate/layout_advice.h"
#include "evaluate/single_run.h"

namespace pqfeed {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Projection, accelerators_per_host, hosts, dataset_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlanHeader, title, notes, projection, arguments)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Check, name, met, evidence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Load, cores, cpu_share, server_cpu_share,
                                                  other_cpu_share, busiest_thread_share,
                                                  storage_share, memory_share)

void to_json(Json& json, const Spread& spread) {
  json = {{"mean", spread.mean},
          {"stdev", spread.count > 1 ? Json(spread.stdev) : Json()},
          {"min", spread.min},
          {"max", spread.max},
          {"count", spread.count}};
}

void to_json(Json& json, const Judgement& judgement) {
  const bool named =
      judgement.verdict != Verdict::kInconclusive && judgement.limit <= Limit::kMemory;
  json = {{"verdict", judgement.verdict == Verdict::kNone ? Json() : Json(Name(judgement.verdict))},
          {"reason", judgement.reason},
          {"limit", named ? Json(Name(judgement.limit)) : Json()}};
}

void to_json(Json& json, const Answer& answer) {
  (json = answer.judgement)
      .update({{"backend", answer.who->measured->backend},
               {"row_group_rows", answer.who->measured->dataset.group_rows},
               {"reader", answer.was_run ? Json(answer.who->reader) : Json()}});
}

namespace {

Json NamesOf(const Outcome& outcome) {
  return {{"reader", outcome.reader},
          {"backend", outcome.measured->backend},
          {"layout", outcome.measured->layout}};
}

Json CapacityJson(const Outcome& outcome) {
  const Trial* largest = outcome.at_capacity();
  Json json = NamesOf(outcome);
  json.update({{"accelerators", outcome.capacity->accelerators},
               {"at_least", outcome.capacity->at_least},
               {"limit", Name(outcome.capacity->limit)},
               {"evidence", outcome.capacity->evidence},
               {"reread", largest != nullptr && largest->last_run()->reread},
               {"needs", largest != nullptr ? NeedsOf(*largest) : Json()}});
  return json;
}

Json EvaluationJson(const Assessment& assessment) {
  const Record& record = assessment.records().front();
  Json json = RecordJson(record);
  json["verdicts"] = json["capacity"] = json["layouts"] = Json::array();
  for (const Outcome& outcome : assessment.outcomes()) {
    json["verdicts"].push_back(OutcomeJson(outcome));
    if (outcome.capacity) {
      json["capacity"].push_back(CapacityJson(outcome));
    }
  }
  for (const Group& group : assessment.groups()) {
    json["layouts"].push_back({{"layout", group.first().layout},
                               {"handle_fix", group.persistent},
                               {"format", group.format}});
  }
  json["layout_advice"] = json["recommendation"] = json["harness"] = nullptr;
  if (const std::optional<LayoutAdvice> advice = AdviseOnLayout(assessment)) {
    json["layout_advice"] = {{"best", Json::array()}, {"reason", advice->reason}};
    for (const Group* group : advice->best) {
      json["layout_advice"]["best"].push_back(group->first().layout);
    }
    if (advice->best.size() == 1) {
      json["recommendation"] = {{"layout", advice->best[0]->first().layout},
                                {"reason", advice->reason}};
    }
  }
  if (const Measurement* run = HarnessRun(record)) {
    json["harness"] = {{"accelerators", run->At("/accelerators")},
                       {"au_percent", run->At("/au_percent")}};
  }
  json.update({{"kind", "evaluation"},
               {"warnings", WarningsOf(record)},
               {"handle_fix_criteria", PersistentReaderCriteria(record)},
               {"mlperf_rules", MlperfRules(record)},
               {"indicative", Indicative(record)}});
  return json;
}

Json PlanJson(const Assessment& assessment) {
  Json json = *assessment.plan();
  json["kind"] = "plan";
  for (const Record& record : assessment.records()) {
    json["evaluations"].push_back({{"name", record.name},
                                   {"description", record.description},
                                   {"record", RecordJson(record)}});
  }
  for (const Group& group : assessment.groups()) {
    json["answers"].push_back({{"workload", group.first().target.workload},
                               {"handle_fix", group.persistent},
                               {"format", group.format}});
  }
  return json;
}

void Abridge(Json& value) {
  static const std::set<std::string> bulky = {"histogram", "timeline", "by_accelerator", "hosts",
                                              "host",      "workload", "columns",        "routes",
                                              "versions",  "gains",    "memory"};
  if (value.is_number_float()) {
    value = std::strtod(fmt::format("{:.5e}", value.get<double>()).c_str(), nullptr);
  } else if (value.is_structured()) {
    for (const std::string& key : value.is_object() ? bulky : std::set<std::string>()) {
      value.erase(key);
    }
    std::for_each(value.begin(), value.end(), Abridge);
  }
}

std::unique_ptr<Assessment> ParseResults(const Json& json, const std::string& file) {
  if (!json.contains("kind") && json.contains("metric")) {
    const std::string folder = std::filesystem::absolute(file).parent_path().lexically_proximate(
        std::filesystem::current_path());
    return std::make_unique<Assessment>(std::vector{RecordOfDlio(json, folder)});
  }
  const std::string kind = json.at("kind");
  const int64_t version = json.at("format_version");
  const int known = kind == "run" ? kResultFormatVersion : kEvaluationFormatVersion;
  if (version > known) {
    Fail(ErrorKind::kUnsupported, "its format_version is ", version,
         ", and this pqfeed reads up to ", known, "; use a newer pqfeed");
  }
  if (version < 1 || (kind != "run" && kind != "evaluation" && kind != "plan")) {
    Corrupt("its kind is '", kind, "' and its format_version ", version);
  }
  if (kind != "plan") {
    return std::make_unique<Assessment>(
        std::vector{kind == "run" ? RecordOfRun(json) : ParseRecord(json)});
  }
  std::vector<Record> records;
  for (const Json& part : json.at("evaluations")) {
    Record& record = records.emplace_back(ParseRecord(part.at("record")));
    record.name = part.at("name");
    record.description = part.at("description");
  }
  if (records.empty()) {
    Corrupt("it has no evaluations");
  }
  return std::make_unique<Assessment>(records, json.get<PlanHeader>());
}

}  // namespace

Json OutcomeJson(const Outcome& outcome) {
  Judgement judgement = outcome.judgement;
  if (outcome.is_reference() && outcome.target().pass_rate() > 0) {
    judgement = {Verdict::kNone, "It is a reference, and has no verdict."};
  }
  Json json = judgement;
  json.update(NamesOf(outcome));
  json.update(
      {{"load", outcome.load},
       {"cached", outcome.cached},
       {"steps", outcome.steps},
       {"au_percent", outcome.au_percent},
       {"sustained_au_percent", outcome.utilization_percent()},
       {"training_samples_per_s", outcome.rate},
       {"no_compute_samples_per_s", outcome.unpaced.empty() ? std::nullopt : outcome.top_rate},
       {"pass_samples_per_s", outcome.target().pass_rate()},
       {"headroom", outcome.headroom > 0 ? Json(outcome.headroom) : Json()},
       {"cpu_s_per_gb", outcome.cpu_s_per_gb()},
       {"needs", NeedsOf(outcome)}});
  return json;
}

Json ResultsJson(const Assessment& assessment) {
  if (assessment.side_by_side()) {
    Json list;
    for (const Record& record : assessment.records()) {
      list.push_back(ResultsJson(Assessment({record})));
    }
    return list;
  }
  Json json = assessment.plan() ? PlanJson(assessment) : EvaluationJson(assessment);
  json["format_version"] = kEvaluationFormatVersion;
  json.update(assessment.overall().judgement);
  return json;
}

Record Abridged(Record record) {
  for (Case& measured : record.cases) {
    for (Measurement& measurement : measured.measurements) {
      Json result = *measurement.result;
      Abridge(result);
      if (result.contains("epochs")) {
        result["epochs"] = {{{"steps", measurement.steps()}}};
      }
      measurement.result = std::make_shared<Json>(std::move(result));
    }
  }
  return record;
}

std::string FindResults(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) {
    return path;
  }
  for (const char* name : {kEvaluationFileName, "result.json", "summary.json"}) {
    if (std::filesystem::exists(std::filesystem::path(path) / name, error)) {
      return std::filesystem::path(path) / name;
    }
  }
  Fail(ErrorKind::kNotFound, path, ": holds neither the results.json of `pqfeed evaluate`, the ",
       "result.json of `pqfeed run` nor DLIO's summary.json");
}

std::unique_ptr<Assessment> LoadResults(const std::string& file) {
  const Json json = ReadJsonFile(file);
  try {
    std::unique_ptr<Assessment> results = ParseResults(json, file);
    ResultsJson(*results);  // finds damage now, while the file's name is at hand
    return results;
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    if (ours != nullptr && ours->kind() == ErrorKind::kUnsupported) {
      Fail(ErrorKind::kUnsupported, file, ": ", error.what());
    }
    Corrupt(file, ": damaged, or not the results of evaluate, run or DLIO: ", error.what());
  }
}

}  // namespace pqfeed
