#include "run/run.h"

#include <csignal>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <regex>

#include "base/fail.h"
#include "cli/shared_flags.h"
#include "cli/summaries.h"
#include "common/files.h"
#include "job/parent.h"
#include "job/progress.h"
#include "report/dlio_files.h"
#include "report/report.h"

namespace pqfeed {
namespace {

class RunCommand final : public Command {
 public:
  void Declare(Flags& flags) override {
    input_.Declare(flags, "A file, a folder or an address (s3, gs, az, hf, https)");
    flags.Custom("--reader", "NAME", "paged (default), persistent, handle, reopen, raw or null",
                 [this](const std::string& name) { plan_.reader = ParseReaderKind(name); });
    flags.Count("--accelerators", "Emulated accelerators in each process (default 1)",
                plan_.accelerators, 1, kMostAccelerators);
    DeclareReadFlags(flags, plan_.settings);
    flags.Text("--disk-cache", "DIR", "Keep remote bytes in this folder",
               plan_.settings.disk_cache);
    flags.Size("--disk-cache-size", "The most to keep there (default 100GiB)",
               plan_.settings.disk_cache_bytes);
    flags.Custom("--also-evict", "DIR", "A local folder to evict before each epoch as well",
                 [this](const std::string& folder) { plan_.also_evict.push_back(folder); });
    flags.Switch("--wrap-around",
                 "Take train.total_training_steps steps, re-reading a dataset that is too small",
                 plan_.wrap_around);
    flags.Text("--digests", "FILE", "Write a line with a hash for each sample", plan_.digests);
    flags.Switch("--digest-structure", "Let each hash cover nulls and the lengths of lists too",
                 plan_.digest_structure);
    flags.Seconds("--min-time", "Repeat the epochs until they have taken this long",
                  plan_.min_time_s);
    flags.Seconds("--runtime", "Take only as many steps as fill about this long", plan_.runtime_s);
    flags.Seconds("--time-limit",
                  "Stop in mid-epoch after this long (default: only if far past --runtime)",
                  plan_.time_limit_s);
    DeclareOutputFlag(flags, folder_);
    DeclareForceFlag(flags, plan_.outputs);
    DeclareJsonFlag(flags, json_);
  }

  int Run(Collective& ranks) override {
    plan_.workload = input_.Load(ranks);
    plan_.data = input_.OnePath(plan_.workload);
    plan_.keep_step_times = !folder_.empty();
    plan_.outputs.inputs = {plan_.workload.source, plan_.data};
    if (plan_.runtime_s > 0 && plan_.time_limit_s == 0) {
      plan_.time_limit_s = DefaultTimeLimit(plan_.workload, plan_.runtime_s + plan_.min_time_s);
    }
    if (!folder_.empty()) {
      MakeOutputFolder(folder_);
      CheckFolder();
    }
    const RunMeasurements run = MeasureRun(plan_, ranks);
    const Json result = RunResult(run);
    std::signal(SIGPIPE, SIG_IGN);  // a closed pipe must not cost the files
    const auto save = [&] {
      if (!folder_.empty()) {
        SaveFolder(run, result, ranks);
      } else if (ranks.rank() == 0 && (!json_ || OutputMayBeLost(result))) {
        SaveUnasked(result);
      }
    };
    // The output comes first, so that a full disk does not lose the figures. After Ctrl-C, though,
    // mpirun stops reading it, and printing would block.
    if (!run.complete) {
      save();
    }
    if (ranks.rank() == 0) {
      Print(result);
    }
    if (run.complete) {
      save();
    }
    ranks.Barrier();  // mpirun ends all ranks once one has left after an interrupt
    return run.complete || run.timed_out ? kExitDone : kExitInterrupted;
  }

 private:
  /// Ctrl-C also ends whoever reads standard output: mpirun, or the rest of a pipeline.
  static bool OutputMayBeLost(const Json& result) {
    return result.at("complete") == false && result.at("timed_out") == false &&
           Parent::Get() == nullptr;
  }

  void Print(const Json& result) const {
    const std::string metrics = folder_.empty() ? "" : DlioMetricLines(result);
    std::cerr << (json_ ? metrics : "");  // not after the JSON: see PrintJson
    PrintResult(result, plan_.workload.warnings.size(), json_, RunSummary);
    std::cout << (json_ ? "" : metrics) << std::flush;
  }

  static bool IsResultName(const std::filesystem::path& path) {
    static const std::regex names(R"((result|summary|\d+_output|\d+_per_epoch_stats)\.json)");
    return std::regex_match(path.filename().string(), names);
  }

  /// Those of an earlier run, which must not mix with ours even where the names differ.
  std::vector<std::string> EarlierResults() const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      if (IsResultName(entry.path())) {
        plan_.outputs.Check(paths.emplace_back(entry.path()));
      }
    }
    if (std::filesystem::exists(folder_ + "/result.json")) {  // and so is a report of it
      std::ranges::copy(ReportPaths(folder_, "", false), std::back_inserter(paths));
    }
    return paths;
  }

  void CheckFolder() const {
    EarlierResults();
    if (std::filesystem::exists(folder_ + "/results.json")) {
      Fail(ErrorKind::kUsage, folder_, " holds an evaluation; choose another -o");
    }
    if (IsResultName(plan_.digests)) {
      Fail(ErrorKind::kUsage, "--digests: ", plan_.digests, " is named like the results of -o");
    }
  }

  void SaveFolder(const RunMeasurements& run, const Json& result, Collective& ranks) {
    if (ranks.placement().host_rank == 0) {
      for (const std::string& path : EarlierResults()) {
        std::filesystem::remove(path);
      }
    }
    ranks.Barrier();
    Files files = DlioFiles(run, result, ranks.rank(), folder_);
    if (ranks.rank() == 0) {
      files[folder_ + "/result.json"] = DumpJson(result);
    }
    plan_.outputs.Write(files);
  }

  static void SaveUnasked(const Json& result) {
    try {
      const std::string path = NewResultsFolder("run") + "/result.json";
      Outputs().Write({{path, DumpJson(result)}});
      Say("Saved " + path);
    } catch (const Error& error) {
      Warn(error.what());
    }
  }

  WorkloadFlags input_;
  RunPlan plan_;
  std::string folder_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace pqfeed
