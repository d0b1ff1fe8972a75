// What is known of an evaluation before it starts.
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "evaluate/evaluator.h"
#include "evaluate/single_run.h"
#include "io/store.h"
#include "probe/host.h"
#include "run/result.h"

namespace pqfeed {
namespace {

Machine GatherMachine(Collective& ranks) {
  Json own = HostFacts();
  own["ranks"] = ranks.placement().host_size;
  own["first_on_host"] = ranks.placement().host_rank == 0;
  std::vector<Json> all;
  std::map<std::string, uint64_t> cores_by_host;
  for (const std::string& bytes : ranks.AllGather(Pack(own))) {
    const Json& rank = all.emplace_back(Unpack(bytes));
    cores_by_host[rank.at("name")] += rank.at("usable_cores").get<uint64_t>();
  }
  // mpirun may bind each rank to cores of its own, or let them share all.
  Json hosts = Json::array();
  for (Json& rank : all) {
    if (rank.at("first_on_host")) {
      const Json& quota = rank.at("cpu_quota_cores");
      const uint64_t most =
          quota.is_null() ? UINT64_MAX : static_cast<uint64_t>(std::ceil(quota.get<double>()));
      rank["usable_cores"] =
          std::min<uint64_t>({cores_by_host[rank.at("name")], rank.at("cores"), most});
      hosts.push_back(rank);
    }
  }
  return MachineOf(hosts);
}

std::string IdentityOf(const EvaluationSettings& settings, const std::vector<CasePlan>& plans,
                       const Record& record) {
  Json parts = {RecordJson(record),        settings.read.Arguments(), settings.time_limit_s,
                settings.runtime_s,        settings.min_time_s,       settings.data_folder,
                settings.top_rate_repeats, settings.skip_microbench,  settings.verify_samples};
  for (const CasePlan& plan : plans) {
    parts.push_back(WorkloadJson(plan.workload));
  }
  for (const std::string& data : settings.data) {
    const Backend backend = DescribeBackend(data, {.s3 = settings.workload.s3});
    parts.push_back({IsRemoteAddress(data) ? PublicAddress(data) + NamingQuery(data)
                                           : std::filesystem::absolute(data).string(),
                     backend.endpoint, backend.device});
  }
  return DigestOf(Pack(parts));
}

}  // namespace

std::string DigestOf(const std::string& text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

Record NewRecord(const EvaluationSettings& settings, const std::vector<CasePlan>& plans,
                 Collective& ranks) {
  Record record{.machine = GatherMachine(ranks),
                .versions = Versions(),
                .accelerators = settings.accelerators,
                .max_accelerators = settings.max_accelerators,
                .repeats = settings.repeats,
                .no_warm_up = settings.skip_warm_up};
  for (const CasePlan& plan : plans) {
    if (record.machine.hosts > 1 && (plan.place == Place::kTmpfs || IsS3(plan.place))) {
      Fail(ErrorKind::kUsage, "the ", plan.blank.backend, " backend exists on one host only; on ",
           "several, give DATA or a --data-dir that all of them reach");
    }
    record.cases.push_back(plan.blank);
  }
  record.identity = IdentityOf(settings, plans, record);
  record.started = FormatLocalTime(UnixSeconds()).substr(0, 19);
  return record;
}

}  // namespace pqfeed
