#include <algorithm>

#include "base/fail.h"
#include "cli/command.h"
#include "cli/evaluation.h"
#include "cli/report_flags.h"
#include "cli/run_plan.h"
#include "cli/shared_flags.h"
#include "evaluate/wording.h"

namespace pqfeed {
namespace {

void RefuseFlagsBesidePlan() {
  std::vector<std::string> words =
      WithoutFlags(ProgramArguments(), {"--plan", "-o", "--output", "--markdown", "--data-dir"});
  std::erase_if(words, [](const std::string& word) {
    return word == "--json" || word == "--require-go" || word == "--force";
  });
  if (words.size() > 1) {
    Fail(ErrorKind::kUsage,
         "--plan goes only with -o, --markdown, --data-dir, --force, --json and ",
         "--require-go; all else belongs in the plan's arguments");
  }
}

class EvaluateCommand final : public Command {
 public:
  void Declare(Flags& flags) override {
    DeclareOutputFlag(flags, folder_);
    evaluation_.Declare(flags);
    flags.Text("--plan", "FILE", "Make the evaluations that this YAML file lists, for one page",
               plan_);
    report_flags_.Declare(flags);
  }

  int Run(Collective& ranks) override {
    if (!plan_.empty()) {
      RefuseFlagsBesidePlan();
      return RunPlanFile(plan_, folder_, evaluation_.data_folder(), report_flags_, ranks);
    }
    evaluation_.Prepare(ProgramArguments(), folder_, ranks);
    evaluation_.Open(report_flags_, ranks);
    SayExpected(evaluation_.ExpectedSeconds(), ranks);
    evaluation_.Run(ranks);
    const Assessment assessment({evaluation_.record()});
    if (ranks.rank() == 0) {
      report_flags_.Print(assessment, evaluation_.folder());
    }
    ranks.Barrier();  // once a rank has left after an interrupt, mpirun ends the others
    return evaluation_.record().complete ? report_flags_.ExitStatus(assessment) : kExitInterrupted;
  }

 private:
  Evaluation evaluation_;
  ReportFlags report_flags_;
  std::string folder_;
  std::string plan_;
};

}  // namespace

std::unique_ptr<Command> NewEvaluateCommand() { return std::make_unique<EvaluateCommand>(); }

}  // namespace pqfeed
