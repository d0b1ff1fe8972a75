#include "cli/run_plan.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/fail.h"
#include "cli/evaluation.h"
#include "common/statistics.h"
#include "common/text.h"
#include "evaluate/evaluation_folder.h"
#include "evaluate/plan_file.h"
#include "evaluate/results_file.h"
#include "job/interrupt.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

class PlanRun {
 public:
  PlanRun(const std::string& path, const std::string& folder, const ReportFlags& report,
          Collective& ranks)
      : path_(path),
        plan_(ReadPlanFile(path)),
        folder_(folder, ranks),
        report_(report),
        ranks_(ranks) {
    plan_.header.arguments = ProgramArguments();
    std::erase(plan_.header.arguments, "--force");
    report_.outputs.inputs = {path};
    for (const std::string& warning : plan_.warnings) {
      Tell("pqfeed: warning: " + warning);
    }
  }

  /// A fault in the last evaluation must not show only after the first has been made.
  void Prepare(const std::string& data_folder) {
    double expected_s = 0;
    for (const PlanFile::Part& part : plan_.evaluations) {
      Evaluation& evaluation = evaluations_.emplace_back();
      evaluation.data_folder() = data_folder;
      std::vector<std::string> words = part.arguments;
      words.insert(words.begin(), "evaluate");
      try {
        ParseFlags(words, [&](Flags& flags) { evaluation.Declare(flags); });
        evaluation.Prepare(words, std::filesystem::path(folder_.path()) / part.name, ranks_);
        evaluation.Open({.outputs = report_.outputs}, ranks_);
      } catch (const Error& error) {
        Fail(error.kind(), path_, ": ", part.name, ": ", error.what());
      }
      std::ranges::copy(evaluation.Inputs(), std::back_inserter(report_.outputs.inputs));
      records_.emplace_back();
      TakeRecord(records_.size() - 1);
      expected_s += evaluation.ExpectedSeconds();
    }
    if (ranks_.rank() == 0) {
      report_.Reserve(folder_.path(), SavedPage().get(), true);
    }
    SayExpected(expected_s, ranks_);
  }

  int Run() {
    bool failed = false;
    for (size_t index = 0; index < evaluations_.size() && !ranks_.Any(Interrupted()); ++index) {
      failed |= !RunPart(index);
      if (ranks_.rank() == 0) {
        report_.Write(Assessment(records_, plan_.header), folder_.path(), true);
      }
    }
    const Assessment assessment(records_, plan_.header);
    if (ranks_.rank() == 0) {
      report_.Print(assessment, folder_.path());
    }
    ranks_.Barrier();  // once a rank has left after an interrupt, mpirun ends the others
    if (ranks_.Any(Interrupted()) && !std::ranges::all_of(records_, &Record::complete)) {
      return kExitInterrupted;
    }
    return failed ? kExitFailed : report_.ExitStatus(assessment);
  }

 private:
  /// Null unless the folder holds this plan's page, from before or after evaluations were added.
  std::unique_ptr<Assessment> SavedPage() const {
    try {
      std::unique_ptr<Assessment> saved =
          LoadResults(std::filesystem::path(folder_.path()) / kEvaluationFileName);
      const auto is_ours = [&](const Record& record) {
        return std::ranges::count(records_, record.name, &Record::name) > 0;
      };
      return std::ranges::all_of(saved->records(), is_ours) ? std::move(saved) : nullptr;
    } catch (const Error&) {
      return nullptr;
    }
  }

  /// As it will be saved, so that `report` gives the very same page.
  void TakeRecord(size_t index) {
    records_[index] = Abridged(evaluations_[index].record());
    records_[index].name = plan_.evaluations[index].name;
    records_[index].description = plan_.evaluations[index].description;
  }

  /// False if it failed.
  bool RunPart(size_t index) {
    const std::string& name = plan_.evaluations[index].name;
    const uint64_t start = NowNanoseconds();
    Tell(Cat("evaluation ", index + 1, " of ", evaluations_.size(), ": ", name));
    std::string failure;
    try {
      evaluations_[index].Run(ranks_);
    } catch (const Error& error) {
      if (ranks_.size() > 1) {
        throw;  // the other ranks may not have failed, and would wait for ever
      }
      failure = error.what();
      Say(Cat("pqfeed: ", name, ": ", OneLine(failure)));
    }
    TakeRecord(index);
    if (!failure.empty()) {
      records_[index].complete = false;
      records_[index].failure = failure;
    }
    Tell(Cat(name, " took ", FormatDuration(Seconds(NowNanoseconds() - start))));
    return failure.empty();
  }

  void Tell(const std::string& line) const {
    if (ranks_.rank() == 0) {
      Say(line);
    }
  }

  const std::string& path_;
  PlanFile plan_;
  const EvaluationFolder folder_;
  ReportFlags report_;
  Collective& ranks_;
  std::deque<Evaluation> evaluations_;
  std::vector<Record> records_;
};

}  // namespace

int RunPlanFile(const std::string& path, const std::string& folder, const std::string& data_folder,
                const ReportFlags& report, Collective& ranks) {
  PlanRun run(path, folder, report, ranks);
  run.Prepare(data_folder);
  return run.Run();
}

}  // namespace pqfeed
