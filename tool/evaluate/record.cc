#include "evaluate/record.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "evaluate/cases.h"
#include "evaluate/demand.h"

namespace pqfeed {
namespace {

constexpr std::array<std::string_view, 8> kKindNames = {
    "verify",         "microbench",          "warm_up", "training", "no_compute",
    "capacity_probe", "capacity_no_compute", "harness"};
constexpr std::array<std::string_view, 4> kStatusNames = {"done", "timed_out", "no_memory",
                                                          "interrupted"};

template <typename Enum, size_t kCount>
Enum ParseName(const std::array<std::string_view, kCount>& names, const Json& json) {
  const auto name = json.get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    Corrupt("unknown name '", name, "'");
  }
  return static_cast<Enum>(found - names.begin());
}

bool Within(uint64_t count, uint64_t least) { return count >= least && count <= 1'000'000'000; }

bool HasItsFigures(const Measurement& measurement) {
  if (measurement.result->is_null()) {
    return measurement.status != Measurement::Status::kDone;
  }
  if (!measurement.task.is_run()) {
    return measurement.At("/readers").is_array() &&
           (measurement.task.kind != Task::Kind::kVerify || measurement.At("/match").is_boolean());
  }
  return std::ranges::all_of(std::array{"wall_s", "samples", "epochs", "rates", "cached", "io"},
                             [&](const char* key) { return measurement.result->contains(key); });
}

}  // namespace

// The JSON library finds these by their names.

void to_json(Json& json, const Measurement& measurement) {
  const Task& task = measurement.task;
  json = {{"kind", kKindNames.at(static_cast<size_t>(task.kind))},
          {"reader", task.reader},
          {"repeat", task.repeat},
          {"accelerators", task.accelerators},
          {"status", kStatusNames.at(static_cast<size_t>(measurement.status))},
          {"error", measurement.error},
          {"reread", measurement.reread},
          {"nominal_s", measurement.nominal_s},
          {"time_limit_s", measurement.time_limit_s},
          {"server_cpu_s", measurement.server_cpu_s},
          {"result", *measurement.result}};
}

void from_json(const Json& json, Measurement& measurement) {
  measurement = {{ParseName<Task::Kind>(kKindNames, json.at("kind")), json.at("reader"),
                  json.at("repeat"), json.at("accelerators")},
                 ParseName<Measurement::Status>(kStatusNames, json.at("status")),
                 json.at("error"),
                 json.at("reread"),
                 std::make_shared<Json>(json.at("result")),
                 json.value("nominal_s", 0.0),
                 json.value("time_limit_s", 0.0),
                 json.value("server_cpu_s", 0.0)};
}

// Those with defaults have gained keys since format version 1.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Target, workload, batch_size, computation_time_s,
                                                au_percent, workers, prefetch, epochs, order,
                                                window_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DatasetFacts, generated, rewrite, files, rows,
                                                group_rows, sample_bytes, stored_bytes, compression)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StorageFacts, file_system, io_mode, page_cache,
                                                in_memory, own_server, distant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Case, backend, layout, readers, capacity_readers, target,
                                   dataset, storage, obstacle, measurements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, cpu, kernel, hosts, ranks, cores, memory_bytes,
                                   equal_ranks_per_host)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Record, single_run, complete, failure, started,
                                                arguments, identity, machine, versions,
                                                accelerators, max_accelerators, repeats, no_warm_up,
                                                cases)

const Json& Measurement::At(const std::string& pointer) const {
  static const Json missing;
  const Json::json_pointer path(pointer);
  return result->contains(path) ? result->at(path) : missing;
}

uint64_t Measurement::steps() const {
  uint64_t most = 0;
  for (const Json& epoch : At("/epochs")) {
    most = std::max(most, epoch.at("steps").get<uint64_t>());
  }
  return most;
}

Target TargetOf(const Workload& workload) {
  static const std::map<Shuffle, std::string> orders = {{Shuffle::kNone, "unshuffled"},
                                                        {Shuffle::kFiles, "files shuffled"},
                                                        {Shuffle::kSamples, "samples shuffled"},
                                                        {Shuffle::kBlocks, "blocks shuffled"}};
  return {
      .batch_size = workload.batch_size,
      .computation_time_s = workload.computation_time,
      .au_percent = std::round(workload.au * 1e8) / 1e6,
      .workers = workload.read_threads,
      .prefetch = workload.prefetch_size,
      .epochs = workload.epochs,
      .order = orders.at(workload.shuffle()),
      .window_bytes = workload.shuffle() == Shuffle::kBlocks ? workload.shuffle_buffer_bytes : 0};
}

const Measurement* Case::Find(const Task& task) const {
  const auto found = std::ranges::find(measurements, task, &Measurement::task);
  return found == measurements.end() ? nullptr : &*found;
}

const Json& Case::ResultOf(Task::Kind kind) const {
  static const Json missing;
  const Measurement* found = Find({kind});
  return found != nullptr ? *found->result : missing;
}

bool Case::samples_differ() const {
  const Json& verify = ResultOf(Task::Kind::kVerify);
  return !verify.is_null() && verify.at("match") == false;
}

Json RecordJson(const Record& record) { return record; }

Record ParseRecord(const Json& json) {
  auto record = json.get<Record>();
  CheckRecord(record);
  for (Case& measured : record.cases) {
    DropFalseName(measured);         // format version 1 called any data FLUX
    if (measured.storage.distant) {  // earlier results have another name for it
      measured.backend = Name(Place::kS3WithLatency);
    }
  }
  return record;
}

void CheckRecord(const Record& record) {
  const bool counts = Within(record.accelerators, 1) && Within(record.max_accelerators, 1) &&
                      Within(record.repeats, 1) && Within(record.machine.ranks, 1) &&
                      Within(record.machine.hosts, 1) && Within(record.machine.cores, 1);
  const auto sound = [](const Case& c) {
    return !c.readers.empty() && Within(c.target.batch_size, 1) && Within(c.target.prefetch, 0) &&
           c.target.computation_time_s >= 0 && c.target.au_percent >= 0 &&
           std::ranges::all_of(c.measurements, HasItsFigures);
  };
  if (!counts || record.cases.empty() || !std::ranges::all_of(record.cases, sound)) {
    Corrupt("a count is out of range, a list is empty, or a result lacks its figures");
  }
}

}  // namespace pqfeed
