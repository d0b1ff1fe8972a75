#include "run/run.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

#include "base/checked.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/machine.h"
#include "catalog/file_names.h"
#include "catalog/listing.h"
#include "common/files.h"
#include "common/statistics.h"
#include "engine/demand.h"
#include "io/address.h"
#include "job/interrupt.h"
#include "job/progress.h"
#include "probe/host.h"
#include "run/accelerator.h"
#include "run/evictor.h"
#include "run/step_range.h"
#include "run/totals.h"
#include "run/usage.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

constexpr std::chrono::milliseconds kWatchInterval(50);
/// Each costs a footer. Past this the loader goes round them, and a cache that helps shows as such.
constexpr uint64_t kMostCopiedFiles = 100'000;
/// On tiny data, opening and evicting take longer than reading. They may take this many times the
/// least time.
constexpr double kMostRepeatingTime = 2;
constexpr size_t kMostTimelinePoints = 128;

/// The local files that a run will read, found without reading them.
std::vector<std::string> FilesToRead(const std::string& data, const DatasetOptions& options) {
  if (IsRemoteAddress(data)) {
    return {data};
  }
  std::vector<std::string> paths;
  std::ranges::transform(ListDataset(*OpenStore(data, {}), {data}, options).files,
                         std::back_inserter(paths), &FileInfo::path);
  return paths;
}

void CheckPlan(const RunPlan& plan) {
  if (plan.digests.empty() ? plan.digest_structure : plan.min_time_s + plan.runtime_s > 0) {
    Fail(ErrorKind::kUsage, plan.digests.empty()
                                ? "--digest-structure needs --digests"
                                : "--digests does not go with --min-time or --runtime");
  }
  if (!plan.digests.empty() && !DeliversSamples(plan.reader)) {
    Fail(ErrorKind::kUsage, "--digests: the ", Name(plan.reader), " reader delivers no samples");
  }
  if (HasParquetSuffix({.path = plan.digests})) {
    Fail(ErrorKind::kUsage, "--digests: ", plan.digests, " would be taken for a Parquet file");
  }
  if (plan.wrap_around && plan.workload.total_training_steps == 0) {
    Fail(ErrorKind::kUsage, "--wrap-around needs train.total_training_steps");
  }
  for (const std::string& folder : plan.also_evict) {
    if (std::error_code error; !std::filesystem::exists(folder, error)) {
      Fail(ErrorKind::kUsage, "--also-evict: ", folder, " does not exist");
    }
  }
}

/// This process's part of a run.
class Training {
 public:
  Training(const RunPlan& plan, uint64_t wanted_steps, Collective& ranks)
      : plan_(plan), ranks_(ranks), wanted_steps_(wanted_steps) {}

  /// This and Repeat return false if they were stopped.
  bool Begin(Progress& progress) {
    Prepare();
    Open();
    record_.first_open_s = record_.opening.wall_s;
    CheckRanksAgree();
    start_ns_ = NowNanoseconds();
    return TrainEpochs(progress);
  }

  /// How many steps would give a truer rate; 0 if those taken will do, or there are no more.
  uint64_t BetterSteps() {
    if (!cut_short() || plan_.workload.computation_time > 0) {
      return 0;
    }
    const double taken_s = Seconds(ranks_.Max(std::llround(trained_s_ * 1e9)));
    double factor =
        taken_s < plan_.runtime_s / 2 ? std::min(100.0, 1.2 * plan_.runtime_s / taken_s) : 0;
    // Inside a large row group, a reader may have fetched far more than these steps took.
    const Usage& usage = record_.epochs.back().usage;
    const double fetched = Ratio(usage.bytes, usage.stored_bytes);
    const double group = Ratio(dataset_.max_group_rows, steps_.size() * loading_.batch_size);
    if (fetched > 1.1 && group > 1 && plan_.reader >= ReaderKind::kPaged &&
        loading_.shuffle <= Shuffle::kFiles) {
      factor = std::max(factor, std::min(group, 10 * (fetched - 1) + 1));
    }
    return ranks_.Max(std::ceil(static_cast<double>(steps_.size()) * factor));
  }

  bool Repeat(Progress& progress) {
    while (steps_.size() > 0 && !ranks_.Any(trained_s_ >= plan_.min_time_s ||
                                            Seconds(NowNanoseconds() - start_ns_) >
                                                kMostRepeatingTime * plan_.min_time_s)) {
      // A reader that has seen the files knows where their pages are, and would be faster.
      CollectStats();
      accelerators_.clear();
      reader_.reset();
      Open();
      if (!TrainEpochs(progress)) {
        return false;
      }
    }
    return true;
  }

  RunMeasurements Gather(bool complete) {
    CancelLoaders();
    if (digests_) {
      digests_->Commit();
    }
    record_.host = Pack(HostFacts());
    record_.first_on_host = ranks_.placement().host_rank == 0;
    record_.cores = AllowedCores();
    const bool copied = reader_->dataset().rows > dataset_.rows;
    record_.dropped_per_epoch = copied ? 0 : accelerators_.front().loader().dropped_samples();
    CollectStats();
    record_.latency = {{"sample", sample_.buckets()},
                       {"batch", batch_.buckets()},
                       {"batch_wait", batch_wait_.buckets()},
                       {"request", request_.buckets()}};
    record_.peak_rss_bytes = PeakResidentBytes();

    RunMeasurements run{plan_, dataset_, backend_, {}, complete};
    run.timed_out = !complete && !ranks_.Any(Interrupted());
    if (ranks_.size() > 1) {
      std::ranges::transform(ranks_.AllGather(PackRecord(record_)), std::back_inserter(run.ranks),
                             UnpackRecord);
    }
    run.ranks.resize(ranks_.size());
    run.ranks[ranks_.rank()] = std::move(record_);
    return run;
  }

 private:
  void Prepare() {
    loading_ = MakeLoaderOptions(plan_.workload);
    loading_.world_size = ranks_.size() * plan_.accelerators;
    loading_.wrap_around = plan_.wrap_around;
    loading_.on_batch = [this](uint64_t nanoseconds) { batch_.Record(nanoseconds); };
    loading_.on_samples = [this](size_t samples, uint64_t nanoseconds) {
      sample_.Record(nanoseconds / std::max<size_t>(samples, 1), samples);
    };
    loading_.on_warning = [this](const std::string& warning) {
      if (std::ranges::count(record_.warnings, warning) == 0) {
        record_.warnings.push_back(warning);
      }
    };
    reading_ = MakeReaderOptions(plan_.reader, plan_.data, plan_.workload, plan_.settings,
                                 ranks_.placement(), plan_.accelerators * (loading_.workers + 1));
    reading_.storage.on_request = [this](uint64_t, uint64_t nanoseconds) {
      request_.Record(nanoseconds);
    };
    std::vector<std::string> files = FilesToRead(plan_.data, reading_.dataset);
    if (!plan_.digests.empty() && ranks_.rank() == 0) {
      Outputs outputs = plan_.outputs;
      outputs.inputs.insert(outputs.inputs.end(), files.begin(), files.end());
      outputs.Check(plan_.digests);
      digests_.emplace(plan_.digests);
    }
    backend_ = DescribeBackendOfFiles(files, reading_.storage);
    evictor_.emplace(plan_, backend_, ranks_.placement(), std::move(files));
    record_.process_bytes = reading_.process_bytes;
    record_.opening = kNoUsage;
    WarnIfBound();
    if (!plan_.settings.disk_cache.empty()) {
      record_.warnings.emplace_back(
          "with --disk-cache, remote bytes that were read before come from the local disk");
    }
    evictor_->Evict();  // the footers are to come from storage too
    ranks_.Barrier();
    record_.unix_start = UnixSeconds();
  }

  void Open() {
    const UsageMeter meter(backend_, {});
    reader_ = Reader::Open(plan_.data, reading_);
    if (record_.epochs.empty()) {
      dataset_ = reader_->dataset();
      FitToDataset(plan_.workload, dataset_, plan_.data);
    }
    LoaderOptions loading = loading_;
    if (plan_.wrap_around && plan_.reader != ReaderKind::kNull) {
      OpenCopies(reading_, loading);
    }
    // Asked for all at once first, so that a refusal names the whole amount.
    Demand demand = DemandOf(*reader_, loading);
    demand.streams *= plan_.accelerators;
    record_.needed_bytes = RowSource::Of(*reader_).MemoryNeeded(demand);
    RowSource::Of(*reader_).Admit(demand).reset();
    LimitSteps(loading);
    for (uint64_t index = 0; index < plan_.accelerators; ++index) {
      loading.rank = ranks_.rank() * plan_.accelerators + index;
      accelerators_.emplace_back(reader_, loading, plan_, batch_wait_);
    }
    const Usage usage = meter.Read(reader_->stats());
    AddUsage(usage, true, record_.opening);
    record_.opening.wall_s += usage.wall_s;
  }

  /// Sets `steps_`, and makes the loaders read nothing that those steps do not take.
  void LimitSteps(LoaderOptions& loading) {
    const Loader whole(reader_, loading);
    record_.epoch_steps = whole.steps();
    steps_ = {0, whole.steps()};
    const uint64_t random = ranks_.Max(ranks_.rank() == 0 ? std::random_device()() : 0);
    if (wanted_steps_ != 0) {
      steps_ = ChooseSteps(plan_.reader, plan_.workload, reader_->dataset(),
                           whole.state().window_rows, whole.steps(), wanted_steps_, random);
    }
    if (cut_short()) {
      loading.max_steps = steps_.end;
      loading.seed += loading.shuffle == Shuffle::kBlocks ? random : 0;
    }
  }

  bool cut_short() const { return steps_.size() < record_.epoch_steps; }

  /// Adds the counts of the present reader and loaders to those of earlier ones.
  void CollectStats() {
    AddReaderStats(reader_->stats(), record_.reader);
    record_.workers.resize(accelerators_.size());
    for (size_t index = 0; index < accelerators_.size(); ++index) {
      const std::vector<WorkerStats> workers = accelerators_[index].loader().worker_stats();
      std::vector<WorkerStats>& sums = record_.workers[index];
      sums.resize(std::max(sums.size(), workers.size()));
      for (size_t i = 0; i < workers.size(); ++i) {
        sums[i].samples += workers[i].samples;
        sums[i].cpu_ns += workers[i].cpu_ns;
        sums[i].busy_ns += workers[i].busy_ns;
        sums[i].storage_ns += workers[i].storage_ns;
      }
    }
  }

  /// Names the files as often as the steps need them. To the reader they are then different files,
  /// so that none of its caches serves one accelerator with what another has read.
  void OpenCopies(ReaderOptions reading, const LoaderOptions& loading) {
    const uint64_t files = dataset_.files.size();
    const uint64_t files_each = CeilDiv(CheckedMul(loading.max_steps, loading.batch_size),
                                        std::max<uint64_t>(1, dataset_.rows / files));
    const uint64_t copies = std::min(CheckedMul(files_each, loading.world_size), kMostCopiedFiles);
    if (copies <= files) {
      return;
    }
    for (size_t i = 0; i < copies; ++i) {
      reading.dataset.listing.push_back(dataset_.files[i % files]);
    }
    reader_.reset();
    reader_ = Reader::Open(plan_.data, reading);
  }

  void WarnIfBound() {
    const size_t share = sysconf(_SC_NPROCESSORS_ONLN) / ranks_.placement().host_size;
    const size_t allowed = AllowedCores().size();
    if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr && allowed < share) {
      record_.warnings.push_back(Cat("a rank may use only ", allowed, " of its ", share,
                                     " cores; give mpirun --bind-to none"));
    }
  }

  /// Ranks that differ would wait for each other for ever, or read a sample twice.
  void CheckRanksAgree() {
    const Workload& workload = plan_.workload;
    const std::vector<std::string> views = ranks_.AllGather(
        Cat(reader_->dataset().rows, " rows in ", reader_->dataset().files.size(), " files, ",
            plan_.accelerators, " accelerators, ", workload.epochs, " epochs of ", steps_.size(),
            " steps of ", workload.batch_size, ", order ", static_cast<int>(workload.shuffle()),
            " with seed ", workload.seed, " and a shuffle buffer of ",
            workload.shuffle_buffer_bytes, plan_.digests.empty() ? "" : ", digests"));
    if (views[ranks_.rank()] != views.front()) {
      Corrupt("this rank has ", views[ranks_.rank()], ", but rank 0 has ", views.front());
    }
  }

  void DropCaches() {
    if (plan_.settings.cache_bytes == 0 &&
        !KeepsPageCache(plan_.settings.PageCacheFor(plan_.workload))) {
      reader_->DropCachedData();
    }
    ranks_.Barrier();  // no rank is still reading footers
    evictor_->Evict();
  }

  bool TrainEpochs(Progress& progress) {
    for (uint64_t epoch = 1; epoch <= plan_.workload.epochs; ++epoch) {
      DropCaches();
      // Also the starting line, so that a late rank costs the others nothing.
      if (ranks_.Any(Interrupted()) || !TrainEpoch(epoch, progress)) {
        return false;
      }
      const double next_s = record_.epochs.back().usage.wall_s;
      if (plan_.runtime_s > 0 &&
          ranks_.Any(cut_short() || trained_s_ + next_s / 2 > plan_.runtime_s)) {
        break;
      }
    }
    return true;
  }

  bool TrainEpoch(uint64_t number, Progress& progress) {
    Lockstep lockstep(accelerators_.size(), [this](bool stop) { return Meet(stop); });
    EpochRecord epoch{.unix_start = UnixSeconds(),
                      .first_step = steps_.first,
                      .repeated = record_.epochs.size() >= plan_.workload.epochs};
    epoch.accelerators.resize(accelerators_.size());

    const UsageMeter meter(backend_, reader_->stats());
    epoch_start_ns_ = NowNanoseconds();
    for (const std::future<void>& thread : StartThreads(number, lockstep, epoch)) {
      while (thread.wait_for(kWatchInterval) != std::future_status::ready) {
        progress.SetLeft(SecondsLeft(number, lockstep.steps()));
        timed_out_ = plan_.time_limit_s > 0 && TrainedSeconds() > plan_.time_limit_s;
        if (Interrupted() || timed_out_ || lockstep.error()) {
          lockstep.Stop();
          CancelLoaders();
        }
      }
    }
    epoch.usage = meter.Read(reader_->stats());
    if (lockstep.error()) {
      std::rethrow_exception(lockstep.error());
    }

    epoch.complete = lockstep.steps() == steps_.size();
    epoch.resident_bytes = evictor_->resident_bytes();
    CountSupplied(backend_, evictor_->UncachedBytes(dataset_), ranks_.placement().host_rank == 0,
                  epoch);
    trained_s_ += epoch.usage.wall_s;
    return record_.epochs.emplace_back(std::move(epoch)).complete;
  }

  double TrainedSeconds() const { return trained_s_ + Seconds(NowNanoseconds() - epoch_start_ns_); }

  double SecondsLeft(uint64_t epoch, uint64_t steps_done) const {
    const double trained_s = TrainedSeconds();
    const double step_s = std::max(plan_.workload.computation_time,
                                   (trained_s - trained_s_) / static_cast<double>(steps_done + 1));
    const double epoch_left_s = step_s * static_cast<double>(steps_.size() - steps_done);
    double end_s = trained_s + epoch_left_s +
                   step_s * static_cast<double>(steps_.size() * (plan_.workload.epochs - epoch));
    if (plan_.runtime_s > 0) {
      end_s = std::clamp(plan_.runtime_s, trained_s + epoch_left_s, end_s);
    }
    end_s = std::max(end_s, plan_.min_time_s);
    return (plan_.time_limit_s > 0 ? std::min(end_s, plan_.time_limit_s) : end_s) - trained_s;
  }

  /// Keeps the timeline evenly spaced, by dropping every other point whenever it is full.
  void NoteStep() {
    auto& timeline = record_.timeline;
    if (++steps_done_ % timeline_stride_ != 0) {
      return;
    }
    timeline.emplace_back(TrainedSeconds(), steps_done_);
    if (timeline.size() == kMostTimelinePoints) {
      timeline_stride_ *= 2;
      std::erase_if(timeline, [&](const auto& point) { return point.second % timeline_stride_; });
    }
  }

  std::vector<std::future<void>> StartThreads(uint64_t number, Lockstep& lockstep,
                                              EpochRecord& epoch) {
    const auto train = [this, number, &lockstep, &epoch](size_t index) {
      try {
        epoch.accelerators[index] = accelerators_[index].Train(number, steps_.first, lockstep);
      } catch (...) {
        lockstep.Abort(std::current_exception());
      }
    };
    std::vector<std::future<void>> threads;
    try {
      for (size_t index = 0; index < accelerators_.size(); ++index) {
        threads.push_back(std::async(std::launch::async, train, index));
      }
    } catch (const std::system_error& error) {
      lockstep.Abort(std::make_exception_ptr(Error(
          ErrorKind::kMemory, Cat("the system refused an accelerator's thread: ", error.what()))));
    }
    return threads;
  }

  bool Meet(bool stop) {
    if (ranks_.Any(stop || Interrupted())) {
      return true;
    }
    NoteStep();
    if (!plan_.digests.empty()) {
      std::string lines;
      for (Accelerator& accelerator : accelerators_) {
        lines += accelerator.TakeDigests();
      }
      for (const std::string& part : ranks_.AllGather(lines)) {
        if (digests_) {
          digests_->Append(part);
        }
      }
    }
    return false;
  }

  void CancelLoaders() {
    for (Accelerator& accelerator : accelerators_) {
      accelerator.loader().Cancel();
    }
  }

  RunPlan plan_;
  Collective& ranks_;
  LoaderOptions loading_;
  ReaderOptions reading_;
  /// For each epoch; 0 for all.
  const uint64_t wanted_steps_;
  StepRange steps_;

  double trained_s_ = 0;
  uint64_t start_ns_ = 0;
  uint64_t epoch_start_ns_ = 0;
  bool timed_out_ = false;
  uint64_t steps_done_ = 0;
  uint64_t timeline_stride_ = 1;
  Backend backend_;
  std::optional<Evictor> evictor_;
  std::optional<AtomicFile> digests_;
  RankRecord record_;
  Histogram sample_;
  Histogram batch_;
  Histogram batch_wait_;
  Histogram request_;
  std::shared_ptr<Reader> reader_;
  /// As it is in storage, without copies.
  DatasetInfo dataset_;
  std::deque<Accelerator> accelerators_;
};

}  // namespace

double DefaultTimeLimit(const Workload& workload, double runtime_s) {
  const double least_s = workload.computation_time * StepsNeeded(workload.prefetch_size);
  return 1.5 * std::max(runtime_s, least_s) + 10;
}

RunMeasurements MeasureRun(const RunPlan& plan, Collective& ranks) {
  CheckPlan(plan);
  Progress progress(Cat("run with ", Name(plan.reader)), 0, ranks.rank() == 0);
  // A run that is stopped by the clock has read ahead in vain, which understates its rate. So the
  // steps are counted out first; with no compute time, by trials that are thrown away.
  uint64_t steps = plan.runtime_s > 0 ? StepsToFill(plan.workload, plan.runtime_s) : 0;
  while (true) {
    auto training = std::make_unique<Training>(plan, steps, ranks);
    const bool begun = training->Begin(progress);
    steps = begun ? training->BetterSteps() : 0;
    if (steps == 0) {
      RunMeasurements run = training->Gather(begun && training->Repeat(progress));
      if (!run.complete) {
        Abandon(std::move(training));
      }
      return run;
    }
  }
}

}  // namespace pqfeed
