// The commands that set readers side by side: verify and microbench. They use one rank only.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/shared_flags.h"
#include "cli/summaries.h"
#include "job/progress.h"
#include "run/microbench.h"
#include "run/verify.h"

namespace pqfeed {
namespace {

/// Keeps the readers that are named, or all if none is.
void KeepNamed(const std::vector<std::string>& names, std::vector<ReaderKind>& readers) {
  std::vector<ReaderKind> named;
  for (const std::string& name : names) {
    named.push_back(ParseReaderKind(name));
    if (!DeliversSamples(named.back())) {
      Fail(ErrorKind::kUsage, "--reader: ", name, " delivers no samples");
    }
  }
  std::erase_if(readers, [&named](ReaderKind kind) {
    return !named.empty() && std::ranges::find(named, kind) == named.end();
  });
}

/// Fills in a VerifyPlan or a MicrobenchPlan, on the first rank only.
template <typename Plan>
class ComparisonCommand : public Command {
 public:
  void Declare(Flags& flags) final {
    DeclareOwn(flags);
    DeclareReadFlags(flags, plan_.settings);
    DeclareJsonFlag(flags, json_);
  }

  int Run(Collective& ranks) final {
    if (ranks.rank() != 0) {
      return kExitDone;
    }
    KeepNamed(readers_, plan_.readers);
    if (plan_.readers.empty()) {  // verify always runs paged, and does not list it
      Fail(ErrorKind::kUsage, "--reader: name a reader to compare paged with");
    }
    plan_.workload = input_.Load(ranks);
    plan_.data = input_.OnePath(plan_.workload);
    return Compare();
  }

 protected:
  virtual void DeclareOwn(Flags& flags) = 0;
  /// Returns the exit status.
  virtual int Compare() = 0;

  WorkloadFlags input_;
  Plan plan_;
  std::vector<std::string> readers_;
  bool json_ = false;
};

class VerifyCommand final : public ComparisonCommand<VerifyPlan> {
  void DeclareOwn(Flags& flags) override {
    input_.Declare(flags, "A file, a folder or an address (s3, gs, az, hf, https)");
    flags.List("--reader,--readers", "A,B",
               "Readers to compare with paged (default: persistent, handle, reopen)", readers_);
    flags.Count("--samples", "Compare about this many samples at most (default: all)",
                plan_.samples, 1, UINT64_MAX);
    flags.Count("--slow-samples", "The same for handle and reopen (default: a few seconds' worth)",
                plan_.slow_samples, 1, UINT64_MAX);
    flags.Seconds("--runtime", "Compare each reader for about this long at most", plan_.runtime_s);
  }

  int Compare() override {
    const Json result = VerifyReaders(plan_);
    const int status = PrintResult(result, plan_.workload.warnings.size(), json_, VerifySummary);
    if (result["match"]) {
      return status;
    }
    Say("pqfeed: " + result["mismatch"]["message"].get<std::string>());
    return status == kExitDone ? kExitFailed : status;
  }
};

class MicrobenchCommand final : public ComparisonCommand<MicrobenchPlan> {
  void DeclareOwn(Flags& flags) override {
    input_.Declare(flags, "A Parquet file, or a dataset whose first file is used");
    flags.List("--reader,--readers", "A,B",
               "Readers to measure (default: reopen, handle, persistent, paged)", readers_);
    flags.Count("-n,--reads", "Row-group reads in a pass (default: the first 6 groups, once each)",
                plan_.reads);
    flags.Count("--repeat,--repeats", "Times to repeat the two passes (default 3)", plan_.repeats);
  }

  int Compare() override {
    return PrintResult(Microbench(plan_), plan_.workload.warnings.size(), json_, MicrobenchSummary);
  }
};

}  // namespace

std::unique_ptr<Command> NewVerifyCommand() { return std::make_unique<VerifyCommand>(); }

std::unique_ptr<Command> NewMicrobenchCommand() { return std::make_unique<MicrobenchCommand>(); }

}  // namespace pqfeed
