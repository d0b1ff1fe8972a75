#include "cli/evaluation.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "common/text.h"
#include "evaluate/evaluator.h"
#include "evaluate/results_file.h"
#include "evaluate/s3_server.h"
#include "evaluate/schedule.h"
#include "evaluate/wording.h"
#include "io/store.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

/// The command as typed, less what does not bear on the figures.
std::vector<std::string> ArgumentsToReproduce(const std::vector<std::string>& typed) {
  std::vector<std::string> words =
      WithoutSecrets(WithoutFlags(typed, {"-o", "--output", "--markdown"}));
  std::erase_if(words, [](const std::string& word) {
    return word == "--json" || word == "--require-go" || word == "--keep-data" || word == "--force";
  });
  return words;
}

void DeclareReaders(Flags& flags, const std::string& name, const std::string& help,
                    std::vector<ReaderKind>& readers) {
  flags.Custom(name, "A,B", help, [&readers](const std::string& text) {
    for (const std::string& word : Split(text, ',')) {
      const ReaderKind reader = ParseReaderKind(Trim(word));
      if (reader == ReaderKind::kNull) {
        Fail(ErrorKind::kUsage, "null reads nothing, so it cannot be evaluated");
      }
      if (std::ranges::count(readers, reader) == 0) {
        readers.push_back(reader);
      }
    }
  });
}

/// A budget that serves no run at all is the user's mistake, not a finding.
void FailIfNothingFits(const Record& record) {
  std::string refusal;
  for (const Case& measured : record.cases) {
    refusal = refusal.empty() ? measured.obstacle : refusal;
    for (const Measurement& measurement : measured.measurements) {
      if (measurement.task.repeat == 0) {
        continue;
      }
      if (measurement.status != Measurement::Status::kNoMemory) {
        return;
      }
      refusal = measurement.error;
    }
  }
  Fail(ErrorKind::kMemory, "no run fits in memory: ", refusal);
}

}  // namespace

void Evaluation::Declare(Flags& flags) {
  workload_flags_.Declare(flags,
                          "Datasets to evaluate, one for each backend (default: generate one)");
  flags.Custom("--backends", "disk,direct,tmpfs,s3,s3-30ms",
               "Also measure on these, with generated data or a sample of DATA; s3-30ms adds 30 ms "
               "of latency to s3",
               [this](const std::string& text) {
                 for (const std::string& name : Split(text, ',')) {
                   settings_.backends.push_back(ParsePlace(Trim(name)));
                 }
               });
  DeclareReaders(flags, "--readers,--reader", "Readers (default: reopen,persistent,paged,raw)",
                 settings_.readers);
  flags.Custom("--demand", "RATE", "What each accelerator takes, like 2000samples/s or 500MB/s",
               [this](const std::string& text) { settings_.demand = ParseDemand(text); });
  flags.Custom(
      "--runtime", "SECONDS", "The length of each run at that pace (default: up to 20)",
      [this](const std::string& text) { settings_.runtime_s = ParseNumber(text, 0.1, 1e7); });
  flags.Count("--accelerators", "Accelerators per process (default 1)", settings_.accelerators, 1,
              kMostAccelerators);
  flags.Count("--repeat", "Runs of each reader, interleaved; above 1, a warm-up comes first",
              settings_.repeats, 1, 1000);
  flags.Count("--top-rate-repeat",
              "Runs of each reader with no compute time, if more than --repeat",
              settings_.top_rate_repeats, 1, 1000);
  flags.Switch("--no-warm-up", "Leave out the warm-up of --repeat", settings_.skip_warm_up);
  flags.Count("--verify-samples", "Verify this many samples (default: for half of the runtime)",
              settings_.verify_samples);
  flags.Switch("--no-microbench", "Leave out the microbenchmark", settings_.skip_microbench);
  flags.Seconds("--time-limit",
                "Stop a measurement after this long (default: once it is far past its runtime)",
                settings_.time_limit_s);
  flags.Custom(
      "--min-time", "SECONDS",
      "Measure each top rate over this long (default: a quarter of the runtime)",
      [this](const std::string& text) { settings_.min_time_s = ParseNumber(text, 0, 1e7); });
  flags.Custom("--sweep", "KEY=V1,V2", "Evaluate with each value; several give all combinations",
               [this](const std::string& text) { settings_.sweeps.push_back(ParseSweep(text)); });
  DeclareReaders(flags, "--sweep-readers",
                 "Readers on the layouts after the base one (default: as --readers)",
                 settings_.sweep_readers);
  flags.Switch("--capacity", "Search for the most accelerators that each reader sustains",
               capacity_);
  DeclareReaders(flags, "--capacity-readers", "Make that search for these readers only",
                 settings_.capacity_readers);
  flags.Count("--max-accelerators", "Where that search stops, per process (default 256)",
              settings_.max_accelerators, 1, kMostAccelerators);
  flags.Text("--data-dir", "DIR", "Where to generate data (default: the -o folder)",
             settings_.data_folder);
  flags.Switch("--keep-data", "Do not remove the data generated on disk", settings_.keep_data);
  DeclareReadFlags(flags, settings_.read);
}

void Evaluation::CompleteSettings(Collective& ranks) {
  settings_.data = workload_flags_.paths();
  settings_.workload = workload_flags_.Load(ranks, settings_.data.empty() ? "flux_b200" : "");
  settings_.named_workload = workload_flags_.named();
  if (settings_.data.empty() && settings_.backends.empty() &&
      settings_.workload.overridden.contains("dataset.data_folder")) {
    settings_.data = {settings_.workload.DataPath()};
  }
  if (IsRemoteAddress(settings_.data_folder)) {
    Fail(ErrorKind::kUsage, "--data-dir must be a folder; for S3, run `pqfeed generate ",
         settings_.data_folder, "` and evaluate that address");
  }
  if (settings_.readers.empty()) {
    settings_.readers = {ReaderKind::kReopen, ReaderKind::kPersistent, ReaderKind::kPaged,
                         ReaderKind::kRaw};
  }
  if (settings_.sweep_readers.empty()) {
    settings_.sweep_readers = settings_.readers;
  }
  if (capacity_ && settings_.capacity_readers.empty()) {
    settings_.capacity_readers = settings_.readers;
  }
  for (const ReaderKind reader : settings_.capacity_readers) {
    if (std::ranges::count(settings_.readers, reader) == 0) {
      Fail(ErrorKind::kUsage, "--capacity-readers: ", Name(reader), " is not among --readers");
    }
  }
}

void Evaluation::Prepare(const std::vector<std::string>& arguments, const std::string& folder,
                         Collective& ranks) {
  folder_ = folder;
  CompleteSettings(ranks);
  plans_ = PlanCases(settings_, ranks.size());
  record_ = NewRecord(settings_, plans_, ranks);
  record_.arguments = ArgumentsToReproduce(arguments);
  if (ranks.rank() == 0) {
    std::set<std::string> warnings;
    for (const CasePlan& plan : plans_) {
      warnings.insert(plan.warnings.begin(), plan.warnings.end());
    }
    std::ranges::for_each(warnings, Warn);
  }
  // An evaluation that is resumed may have its data already, or need no more.
  const std::string output = folder_.empty() ? "." : folder_;
  if (std::error_code error;
      folder_.empty() || !std::filesystem::exists(output + "/" + kEvaluationFileName, error)) {
    RequireRoom(plans_, settings_.data_folder.empty() ? output : settings_.data_folder);
    if (ranks.rank() == 0 && std::ranges::any_of(settings_.backends, IsS3)) {
      S3Server::RequireProgram();
    }
  }
}

std::vector<std::string> Evaluation::Inputs() const {
  std::vector<std::string> inputs = settings_.data;
  inputs.push_back(settings_.workload.source);
  return inputs;
}

void Evaluation::Open(ReportFlags report, Collective& ranks) {
  report_ = std::move(report);
  std::ranges::copy(Inputs(), std::back_inserter(report_.outputs.inputs));
  folder_ = opened_.emplace(folder_, ranks).path();
  if (settings_.data_folder.empty()) {
    settings_.data_folder = folder_;
  }
  const std::optional<Record> saved = opened_->Saved(record_, report_.outputs.force, ranks);
  record_ = saved.value_or(ParseRecord(Unpack(ranks.Broadcast(Pack(RecordJson(record_))))));
  if (ranks.rank() == 0) {
    const Assessment assessment({record_});
    report_.Reserve(folder_, saved ? &assessment : nullptr, false);
    if (saved) {
      Say(saved->complete
              ? Cat(folder_, " holds this evaluation, finished, so nothing is measured ",
                    "again; for new figures choose another -o")
              : "resuming " + folder_);
    }
  }
}

double Evaluation::ExpectedSeconds() const {
  return record_.complete ? 0 : SecondsFrom(0, {}, settings_, plans_, record_);
}

void Evaluation::Run(Collective& ranks) {
  const auto save = [&] {
    if (ranks.rank() == 0) {
      report_.Write(Assessment({record_}), folder_, true);
    }
  };
  if (!record_.complete) {
    save();
    Evaluate(settings_, plans_, opened_->token(), record_, save, ranks);
  }
  save();
  if (record_.complete) {
    FailIfNothingFits(record_);
  }
}

void SayExpected(double seconds, const Collective& ranks) {
  if (ranks.rank() == 0 && seconds > 0) {
    Say(Cat("this should take about ",
            FormatDuration(seconds > 60 ? std::round(seconds / 10) * 10 : seconds),
            ", or longer on slow storage"));
  }
}

}  // namespace pqfeed
