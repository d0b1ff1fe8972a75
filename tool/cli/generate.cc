#include "write/generate.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/checked.h"
#include "base/clock.h"
#include "base/machine.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/shared_flags.h"
#include "common/text.h"
#include "io/store.h"
#include "job/progress.h"
#include "probe/host.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

uint64_t SumOverRanks(Collective& ranks, uint64_t value) {
  uint64_t sum = 0;
  for (const std::string& part : ranks.AllGather(std::to_string(value))) {
    sum += std::stoull(part);
  }
  return sum;
}

class GenerateCommand final : public Command {
 public:
  void Declare(Flags& flags) override {
    workload_flags_.Declare(flags, "The folder or s3:// address to write train/ and valid/ in");
    flags.Count("--threads", "Files to write at once (default: one per core)", threads_, 1, 4096);
    DeclareMemoryFlag(flags, settings_);
    flags.Switch("--dry-run",
                 "Write nothing; print the size, and the size that MLPerf's rules need", dry_run_);
    flags.Count("--accelerators", "For --dry-run: accelerators per process (default 1)",
                accelerators_, 1, 1'000'000);
    flags.Size("--client-memory",
               "For --dry-run: the memory of all client hosts together (default: that of this "
               "job's hosts)",
               client_memory_);
    DeclareJsonFlag(flags, json_);
  }

  int Run(Collective& ranks) override {
    const Workload workload = workload_flags_.Load(ranks);
    const GenerateSpec spec = DatasetSpecFor(workload);
    const GeneratePlan plan = PlanDataset(spec);
    Json result = {{"format_version", kResultFormatVersion},
                   {"dry_run", dry_run_},
                   {"files", plan.files},
                   {"train_files", spec.train.files},
                   {"samples", plan.files * spec.rows_per_file},
                   {"payload_bytes", plan.files * spec.rows_per_file * plan.sample_bytes},
                   {"estimated_bytes", plan.total_bytes}};
    const std::string text =
        dry_run_ ? DryRun(workload, plan, ranks, result) : Write(workload, spec, ranks, result);
    if (ranks.rank() == 0) {
      json_ ? PrintJson(result) : void(std::cout << text);
    }
    return kExitDone;
  }

 private:
  // Each of these two adds to `result`, and returns the same in words.

  std::string DryRun(const Workload& workload, const GeneratePlan& plan, Collective& ranks,
                     Json& result) const {
    const uint64_t hosts_memory =
        SumOverRanks(ranks, ranks.placement().host_rank == 0 ? PhysicalMemoryBytes() : 0);
    const uint64_t memory = client_memory_ == 0 ? hosts_memory : client_memory_;
    const uint64_t accelerators = accelerators_ * ranks.size();
    const SizeRules rules = ApplySizeRules(workload, memory, accelerators);
    result["mlperf"] = {{"accelerators", accelerators},
                        {"client_memory_bytes", memory},
                        {"files_for_memory", rules.files_for_memory},
                        {"files_for_steps", rules.files_for_steps},
                        {"files", rules.files()},
                        {"full_size_files", rules.full_size_files()},
                        {"estimated_bytes", rules.files() * plan.file_bytes},
                        {"met", result["train_files"] >= rules.files()}};
    const std::string rounding = rules.full_size_files() == rules.files()
                                     ? ""
                                     : fmt::format(
                                           "MLPerf rounds that count down; to take all {} steps, "
                                           "as evaluate asks, use {}.\n",
                                           kRuleSteps, rules.full_size_files());
    return fmt::format(
        "Would write {} files of {} samples: about {}.{}\n"
        "MLPerf's rules need {} training files, about {} (dataset.num_files_train={}):\n"
        "  {} for five times the clients' memory of {}\n"
        "  {} for {} steps of {} samples on {} accelerator{}\n{}",
        plan.files, workload.num_samples_per_file, FormatBytes(plan.total_bytes),
        FreeSpace(workload), rules.files(), FormatBytes(rules.files() * plan.file_bytes),
        rules.files(), rules.files_for_memory, FormatBytes(memory), rules.files_for_steps,
        kRuleSteps, workload.batch_size, accelerators, accelerators == 1 ? "" : "s", rounding);
  }

  std::string Write(const Workload& workload, const GenerateSpec& spec, Collective& ranks,
                    Json& result) const {
    const std::string folder = workload_flags_.OnePath(workload);
    if (std::error_code error; !std::filesystem::exists(folder + "/train", error)) {
      RequireRoomToGenerate(workload, folder);  // otherwise some files may be there already
    }
    const uint64_t start = NowNanoseconds();
    const GenerateResult own = WriteShare(folder, spec, workload, ranks);
    const uint64_t written = SumOverRanks(ranks, own.files_written);
    const uint64_t kept = SumOverRanks(ranks, own.files_kept);
    const uint64_t bytes = SumOverRanks(ranks, own.bytes_written);
    const double seconds = static_cast<double>(NowNanoseconds() - start) / 1e9;
    result.update(
        {{"data", folder},
         {"files_written", written},
         {"files_kept", kept},
         {"bytes_written", bytes},
         {"threads", SumOverRanks(ranks, own.threads)},
         {"wall_s", seconds},
         {"cpu_s", static_cast<double>(SumOverRanks(ranks, ProcessCpuNanoseconds())) / 1e9},
         {"peak_rss_bytes", ranks.Max(PeakResidentBytes())}});
    if (written == 0) {
      return fmt::format("{}: all {} files are there already.\n", OneLine(folder), kept);
    }
    return fmt::format("{}: wrote {} file{}, {}, in {:.1f} s ({:.0f} MB/s){}.\n", OneLine(folder),
                       written, written == 1 ? "" : "s", FormatBytes(bytes), seconds,
                       static_cast<double>(bytes) / 1e6 / seconds,
                       kept == 0 ? "" : fmt::format("; kept {} from an earlier run", kept));
  }

  GenerateResult WriteShare(const std::string& folder, const GenerateSpec& spec,
                            const Workload& workload, Collective& ranks) const {
    constexpr uint64_t kSteps = 1'000'000;
    Progress progress("generating", kSteps, ranks.rank() == 0);
    return GenerateDataset(
        folder, spec,
        {.storage = {.s3 = workload.s3},
         .threads = threads_ != 0 ? threads_ : CoresFor(ranks.placement()),
         .memory_bytes = settings_.MemoryFor(ranks.placement()),
         .rank = ranks.rank(),
         .world_size = ranks.size(),
         .on_progress = [&](uint64_t done,
                            uint64_t total) { progress.Set(Share(kSteps, done, total)); },
         .before_writing = [&] { ranks.Barrier(); }});
  }

  /// Ranks that mpirun has not bound to cores of their own share the host's.
  static size_t CoresFor(const Placement& placement) {
    return std::min<size_t>(
        UsableCores(),
        CeilDiv(std::max(1U, std::thread::hardware_concurrency()), placement.host_size));
  }

  /// A sentence, or nothing where no folder is named or storage cannot say.
  std::string FreeSpace(const Workload& workload) const {
    const std::string folder =
        workload_flags_.paths().empty() ? workload.DataPath() : workload_flags_.OnePath(workload);
    const auto free = folder.empty() || IsRemoteAddress(folder)
                          ? std::nullopt
                          : OpenStore(folder, {})->FreeBytes(folder);
    return free ? fmt::format(" {} has {} free.", OneLine(folder), FormatBytes(*free)) : "";
  }

  WorkloadFlags workload_flags_;
  ReadSettings settings_;
  uint64_t threads_ = 0;
  uint64_t accelerators_ = 1;
  uint64_t client_memory_ = 0;
  bool dry_run_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewGenerateCommand() { return std::make_unique<GenerateCommand>(); }

}  // namespace pqfeed
