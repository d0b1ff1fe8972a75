#include "cli/command.h"

namespace pqfeed {

std::vector<CommandEntry> AllCommands() {
  return {
      // The main job.
      {"evaluate", "Verify, measure and write the go/no-go report", NewEvaluateCommand},

      // Making data.
      {"generate", "Write a workload's dataset", NewGenerateCommand},

      // Measuring.
      {"run", "One emulated training run with one reader", NewRunCommand},
      {"microbench", "Row-group reads, with and without files kept open", NewMicrobenchCommand},
      {"verify", "Check that the readers deliver the same samples in the same order",
       NewVerifyCommand},

      // Looking at data and changing it.
      {"inspect", "Show the layout, how each column is read and why, and what would help",
       NewInspectCommand},
      {"rewrite", "Write the same rows in the layout that reads fastest", NewRewriteCommand},

      // Saved results.
      {"report", "Render saved results again, or several side by side", NewReportCommand},
  };
}

}  // namespace pqfeed
