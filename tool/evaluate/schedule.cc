#include "evaluate/schedule.h"

#include <algorithm>

#include "evaluate/assessment.h"
#include "evaluate/measure.h"

namespace pqfeed {
namespace {

constexpr uint64_t kHarnessAccelerators = 256;
/// Only for guessing times: the runs of a search, what a dataset is written at, and a server's
/// start.
constexpr double kRunsInSearch = 4;
constexpr double kWrittenBytesPerSecond = 300e6;
constexpr double kServerStartSeconds = 17;

/// For what a case still lacks, its data apart.
double SecondsToMeasure(const EvaluationSettings& settings, const CasePlan& plan,
                        const Record& record, size_t index) {
  const Case& measured = record.cases[index];
  const ReadyCase unmade{&measured, plan.workload, plan.read, "", plan.open_s};
  double seconds = 0;
  for (const Task& task : TasksOf(settings, record, index)) {
    double runs = Wanted(task, record, measured) ? 1 : 0;
    if (task.kind == Task::Kind::kProbe) {
      const auto made = std::ranges::count_if(measured.measurements, [&](const Measurement& run) {
        return run.task.is_probe() && run.task.reader == task.reader;
      });
      const bool begun =
          measured.Find({Task::Kind::kNoCompute, task.reader, 1, record.accelerators}) != nullptr;
      runs = !begun                                     ? runs * kRunsInSearch
             : NextProbe(record, measured, task.reader) ? std::max(1.0, kRunsInSearch - made)
                                                        : 0;
    }
    // A reader that is expected to be far behind will be spared its later runs.
    const Task paced = {Task::Kind::kTraining, task.reader, task.repeat, task.accelerators};
    const bool later = task.kind == Task::Kind::kNoCompute || task.kind == Task::Kind::kProbe;
    if (later && measured.target.full_rate() > 0 && measured.Find(paced) == nullptr &&
        ExpectedSeconds(paced, unmade, settings, record.machine.ranks) >
            1.5 * ExpectedSeconds({Task::Kind::kTraining, "paged", 1, task.accelerators}, unmade,
                                  settings, record.machine.ranks)) {
      continue;
    }
    seconds += runs * ExpectedSeconds(task, unmade, settings, record.machine.ranks);
  }
  return seconds;
}

}  // namespace

std::vector<Task> TasksOf(const EvaluationSettings& settings, const Record& record, size_t index) {
  const Case& measured = record.cases[index];
  const bool has_demand = measured.target.full_rate() > 0;
  std::vector<Task> tasks = {{Task::Kind::kVerify}};
  if (measured.layout == record.cases.front().layout && has_demand && !settings.skip_microbench) {
    tasks.push_back({Task::Kind::kMicrobench});
  }
  const uint64_t rounds = std::max(record.repeats, settings.top_rate_repeats);
  for (uint64_t repeat = record.warmed_up() && has_demand ? 0 : 1; repeat <= rounds; ++repeat) {
    for (const std::string& reader : measured.readers) {
      if (repeat <= record.repeats && has_demand && reader != "raw") {
        tasks.push_back({repeat == 0 ? Task::Kind::kWarmUp : Task::Kind::kTraining, reader, repeat,
                         record.accelerators});
      }
      if (repeat > 0) {
        tasks.push_back({Task::Kind::kNoCompute, reader, repeat, record.accelerators});
      }
    }
  }
  for (const std::string& reader : measured.capacity_readers) {
    tasks.push_back({Task::Kind::kProbe, reader, 0, record.accelerators});
  }
  if (index == 0 && !measured.capacity_readers.empty()) {
    tasks.push_back({Task::Kind::kHarness, "null", 0, kHarnessAccelerators});
  }
  return tasks;
}

bool Wanted(const Task& task, const Record& record, const Case& measured) {
  const auto decides = [&](const Measurement& earlier) {
    const bool same_round = task.kind == Task::Kind::kNoCompute &&
                            earlier.task.repeat == std::min(task.repeat, record.repeats);
    return earlier.task.kind == Task::Kind::kTraining && earlier.task.reader == task.reader &&
           (same_round || earlier.status != Measurement::Status::kDone) &&
           FarBehind(earlier, measured);
  };
  return measured.obstacle.empty() && measured.Find(task) == nullptr &&
         std::ranges::none_of(measured.measurements, decides);
}

std::optional<Task> NextProbe(const Record& record, const Case& measured,
                              const std::string& reader) {
  const std::vector<Trial> trials = AssessReader(record, measured, reader).trials;
  if (const Trial& last = trials.back();
      trials.size() > 1 && !last.is_reference() && last.paced.empty() && last.headroom >= 1) {
    return Task{Task::Kind::kProbe, reader, 0, last.accelerators};
  }
  const std::optional<uint64_t> count = NextCount(trials, record.max_accelerators);
  return count && measured.obstacle.empty()
             ? std::optional(Task{Task::Kind::kProbeNoCompute, reader, 0, *count})
             : std::nullopt;
}

double SecondsToMake(const CasePlan& plan) {
  return plan.place == Place::kGiven ? 0
                                     : plan.blank.dataset.stored_bytes / kWrittenBytesPerSecond +
                                           (IsS3(plan.place) ? kServerStartSeconds : 0);
}

double SecondsFrom(size_t first, std::set<std::string> made, const EvaluationSettings& settings,
                   const std::vector<CasePlan>& plans, const Record& record) {
  double seconds = 0;
  for (size_t index = first; index < plans.size(); ++index) {
    const double own_s = SecondsToMeasure(settings, plans[index], record, index);
    seconds += own_s + (own_s > 0 && made.insert(plans[index].dataset_name).second
                            ? SecondsToMake(plans[index])
                            : 0);
  }
  return seconds;
}

}  // namespace pqfeed
