#include "evaluate/measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "base/fail.h"
#include "base/machine.h"
#include "common/text.h"
#include "io/store.h"
#include "job/child.h"
#include "job/progress.h"
#include "probe/page_cache.h"
#include "run/run.h"
#include "run/step_range.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

using Kind = Task::Kind;

/// With shorter steps, a few of them say more about the scheduler than about the reader.
constexpr double kShortStepSeconds = 0.005;
constexpr uint64_t kLeastShortSteps = 200;
/// Each costs a footer, for every accelerator.
constexpr uint64_t kMostRereadFiles = 64;
constexpr size_t kMostEpochsKept = 48;
/// Only for guessing times: what a core decodes with Arrow in a second.
constexpr double kArrowBytesPerSecond = 0.8e9;

/// A process to start.
struct Job {
  std::vector<std::string> words;
  Workload workload;
  ReadSettings read;
  bool reread = false;
  /// The compute time of its steps, and how long it should take.
  double nominal_s = 0;
  double expected_s = 0;
  double time_limit_s = 0;

  void AddSeconds(const char* flag, double seconds) {
    words.push_back(fmt::format("--{}={}", flag, seconds));
  }
};

/// Steps in an epoch that reads no sample twice.
uint64_t StepsInData(const DatasetFacts& dataset, const Workload& workload, uint64_t accelerators) {
  const bool whole_files = workload.shuffle() == Shuffle::kFiles && dataset.files >= accelerators;
  const uint64_t rows = whole_files ? dataset.files / accelerators * (dataset.rows / dataset.files)
                                    : dataset.rows / accelerators;
  return rows / workload.batch_size;
}

/// A run of the capacity search, which no cache may help, and which goes round a small dataset.
void PrepareProbe(Job& job, const Task& task, const ReadyCase& ready, uint64_t accelerators,
                  double runtime_s) {
  const DatasetFacts& dataset = ready.measured->dataset;
  Workload& workload = job.workload;
  const uint64_t least =
      std::max(StepsNeeded(workload.prefetch_size),
               workload.computation_time < kShortStepSeconds ? kLeastShortSteps : 0);
  const uint64_t most = kMostRereadFiles * (dataset.rows / dataset.files) / workload.batch_size;
  const uint64_t steps = std::max(least, std::min(StepsToFill(workload, runtime_s), most));
  job.reread = StepsInData(dataset, workload, accelerators) < steps;
  workload.epochs = 1;
  const uint64_t rows =
      WholeLoads(steps * workload.batch_size, ParseReaderKind(task.reader), workload.shuffle(),
                 dataset.group_rows, workload.shuffle_buffer_bytes / (1 + dataset.sample_bytes));
  workload.total_training_steps = job.reread ? rows / workload.batch_size : 0;
  job.read.cache_bytes = 0;
  if (KeepsPageCache(job.read.PageCacheFor(workload))) {
    job.read.page_cache = PageCacheMode::kEvict;
  }
  if (job.reread) {
    job.words.emplace_back("--wrap-around");
    if (!ready.measured->storage.in_memory && !IsRemoteAddress(ready.data)) {
      job.read.page_cache = PageCacheMode::kBypass;
    }
  }
}

Job RunJob(const Task& task, const ReadyCase& ready, const EvaluationSettings& settings,
           uint64_t ranks) {
  const Case& measured = *ready.measured;
  const uint64_t accelerators = task.accelerators * ranks;
  Job job{{"run", "--reader=" + task.reader, Cat("--accelerators=", task.accelerators)},
          ready.workload,
          ready.read};
  Workload& workload = job.workload;
  const double step_s = workload.computation_time;
  const double top_rate_s = settings.min_time_s.value_or(settings.runtime() / (step_s > 0 ? 4 : 2));

  // A run is cut to its runtime, and repeated to fill its least time.
  double runtime_s = std::max(1.0, top_rate_s);
  double min_time_s = task.is_paced() && step_s >= kShortStepSeconds ? 0 : top_rate_s;
  if (task.is_probe() || task.kind == Kind::kHarness) {
    runtime_s = std::max(0.1, 2 * top_rate_s);
    min_time_s = task.is_probe() ? min_time_s : 0;
    PrepareProbe(job, task, ready, accelerators, runtime_s);
  } else if (task.is_paced()) {
    const bool counted = workload.total_training_steps > 0 && !settings.runtime_s;
    runtime_s = counted ? 0 : settings.runtime();
    min_time_s = std::max(min_time_s, 0.75 * settings.runtime_s.value_or(0));
  } else if (job.read.cache_bytes == 0 && !KeepsPageCache(job.read.PageCacheFor(workload))) {
    workload.epochs = 1;  // with nothing kept, more would be the same
  }
  job.AddSeconds("runtime", runtime_s);
  job.AddSeconds("min-time", min_time_s);

  uint64_t steps = job.reread ? UINT64_MAX : StepsInData(measured.dataset, workload, accelerators);
  steps =
      workload.total_training_steps > 0 ? std::min(steps, workload.total_training_steps) : steps;
  steps = std::min(steps * workload.epochs,
                   runtime_s > 0 ? StepsToFill(workload, runtime_s) : UINT64_MAX);
  job.nominal_s = static_cast<double>(steps) * step_s;
  const double length_s = task.is_paced()   ? std::max(job.nominal_s, min_time_s)
                          : task.is_probe() ? std::max(job.nominal_s, 1.5 * min_time_s)
                                            : 1.5 * min_time_s;
  job.time_limit_s =
      settings.time_limit_s > 0 && !task.is_probe()
          ? settings.time_limit_s
          : DefaultTimeLimit(workload, task.is_paced() ? job.nominal_s + min_time_s
                                                       : std::max(length_s, 2 * min_time_s));
  job.AddSeconds("time-limit", job.time_limit_s);
  job.expected_s = length_s;
  if (task.reader == "reopen" || task.reader == "handle") {  // a row group for each sample
    const uint64_t samples =
        (task.is_paced() ? steps : StepsNeeded(workload.prefetch_size)) * workload.batch_size;
    job.expected_s = std::max(length_s, static_cast<double>(samples) * measured.dataset.group_rows *
                                            measured.dataset.sample_bytes / kArrowBytesPerSecond /
                                            UsableCores());
  }
  if (!task.is_paced()) {
    workload.computation_time = workload.computation_time_stdev = 0;
  }
  return job;
}

Job JobFor(const Task& task, const ReadyCase& ready, const EvaluationSettings& settings,
           uint64_t ranks) {
  if (task.is_run()) {
    return RunJob(task, ready, settings, ranks);
  }
  const DatasetFacts& dataset = ready.measured->dataset;
  Job job{{"microbench"}, ready.workload, ready.read};
  job.time_limit_s =
      settings.time_limit_s > 0 ? settings.time_limit_s : std::max(60.0, settings.runtime());
  if (task.kind == Kind::kMicrobench) {
    constexpr double kPasses = 25;
    const uint64_t rows = std::min(6 * dataset.group_rows, dataset.rows / dataset.files);
    job.expected_s = kPasses * rows * dataset.sample_bytes / kArrowBytesPerSecond;
    return job;
  }
  // Arrow's decoding is the reference, so one reader that uses it is always among them.
  std::vector<std::string> readers = {"persistent"};
  std::ranges::copy_if(ready.measured->readers, std::back_inserter(readers),
                       [](const std::string& reader) { return reader != "raw"; });
  job.words = {"verify", "--readers=" + Join(readers, ",")};
  const uint64_t samples = settings.verify_samples > 0 ? settings.verify_samples : dataset.rows;
  job.expected_s =
      2.0 * std::min(samples, dataset.rows) * dataset.sample_bytes / kArrowBytesPerSecond;
  if (settings.verify_samples > 0) {
    job.words.push_back(Cat("--samples=", samples));
    job.time_limit_s += settings.time_limit_s > 0 ? 0 : 10 * job.expected_s;
  } else {
    job.AddSeconds("runtime", settings.runtime() / 2);
    job.expected_s = std::min(job.expected_s, settings.runtime() / 2);
  }
  return job;
}

/// Leaves out the lists that would be most of the file.
void ShortenLists(const Task& task, Json& result) {
  if (task.is_probe() || task.kind == Kind::kHarness) {
    result.erase("workers");
    result.erase("by_accelerator");
  }
  if (result.contains("epochs")) {
    Json& epochs = result["epochs"];
    epochs.erase(epochs.begin() + std::min(kMostEpochsKept, epochs.size()), epochs.end());
  }
}

/// While it lives, a server's files are dropped from the page cache every half second, so that
/// what is read again comes from its disk again.
class ServerEvictor {
 public:
  explicit ServerEvictor(const std::string& folder)
      : thread_([folder](const std::stop_token& stop) { Evict(folder, stop); }) {}

 private:
  static void Evict(const std::string& folder, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any wake;
    try {
      while (!wake.wait_for(lock, stop, std::chrono::milliseconds(500),
                            [&] { return stop.stop_requested(); })) {
        EvictFromPageCache({folder});
      }
    } catch (const Error& error) {
      Warn(Cat("the S3 server's files are no longer evicted: ", error.what()));
    }
  }

  std::jthread thread_;
};

ChildResult Start(Job& job, const std::string& data, const ChildOptions& options,
                  Collective& ranks) {
  std::ranges::copy(job.read.Arguments(), std::back_inserter(job.words));
  job.words.push_back(data);
  if (job.words.front() == "run") {
    return RunChild(job.words, options, ranks);
  }
  // Verify and the microbenchmark are for one process.
  ChildResult result;
  if (ranks.rank() == 0) {
    result = RunChild(job.words, options, *SoloCollective());
  }
  const Json shared =
      Unpack(ranks.Broadcast(Pack({result.status, result.json, result.error, result.error_kind})));
  return {shared.at(0), shared.at(1), shared.at(2), shared.at(3)};
}

/// Generated data is gone by the time that anyone reads the results, so its path is left out.
std::string WithoutPath(std::string text, const ReadyCase& ready) {
  if (ready.measured->dataset.generated) {
    const std::string& name = ready.measured->backend;
    for (size_t at = 0; (at = text.find(ready.data, at)) != std::string::npos; at += name.size()) {
      text.replace(at, ready.data.size(), name);
    }
  }
  return text;
}

Measurement::Status StatusOf(const ChildResult& result) {
  switch (result.status) {
    case ChildResult::Status::kDone:
      return Measurement::Status::kDone;
    case ChildResult::Status::kInterrupted:
      return Measurement::Status::kInterrupted;
    case ChildResult::Status::kTimedOut:
      return Measurement::Status::kTimedOut;
    case ChildResult::Status::kOutOfMemory:
      return Measurement::Status::kNoMemory;
    case ChildResult::Status::kFailed:
      break;
  }
  Fail(result.error_kind, result.error);
}

}  // namespace

double ExpectedSeconds(const Task& task, const ReadyCase& ready, const EvaluationSettings& settings,
                       uint64_t ranks) {
  constexpr double kStartSeconds = 0.2;
  const Job job = JobFor(task, ready, settings, ranks);
  return kStartSeconds + 2 * ready.open_s + std::min(job.expected_s, job.time_limit_s);
}

Measurement Measure(const Task& task, const ReadyCase& ready, const EvaluationSettings& settings,
                    const std::function<void(std::optional<double> left_s)>& on_progress,
                    Collective& ranks) {
  Job job = JobFor(task, ready, settings, ranks.size());
  std::optional<ServerEvictor> evictor;
  if (ready.server != nullptr && task.is_run() &&
      !KeepsPageCache(job.read.PageCacheFor(job.workload))) {
    job.words.push_back("--also-evict=" + ready.server->data_folder());
    if (task.is_probe() && job.reread) {
      evictor.emplace(ready.server->data_folder());
    }
  }
  const auto server_cpu_s = [&] {
    return ready.server != nullptr ? ready.server->CpuSeconds() : 0;
  };
  const double server_start_s = server_cpu_s();
  // A run keeps its own limit, which leaves out opening. This one is for a process that hangs.
  const double deadline_s =
      job.time_limit_s * (task.is_run() ? 2 : 1) + (task.is_run() ? 120 : 0) + 10 * ready.open_s;
  const ChildResult result =
      Start(job, ready.data, {SerializeWorkload(job.workload), deadline_s, on_progress}, ranks);

  Json json = result.json.empty()
                  ? Json()
                  : ParseJson(WithoutPath(result.json, ready), "pqfeed " + job.words.front());
  const bool timed_out = json.contains("timed_out") && json["timed_out"] == true;
  if (!json.is_null()) {
    ShortenLists(task, json);
  }
  return {.task = task,
          .status = timed_out ? Measurement::Status::kTimedOut : StatusOf(result),
          .error = timed_out ? "stopped after " + FormatDuration(job.time_limit_s)
                             : WithoutPath(result.error, ready),
          .reread = job.reread,
          .result = std::make_shared<Json>(std::move(json)),
          .nominal_s = job.nominal_s,
          .time_limit_s = job.time_limit_s,
          .server_cpu_s = Unpack(ranks.Broadcast(Pack(server_cpu_s() - server_start_s)))};
}

}  // namespace pqfeed
