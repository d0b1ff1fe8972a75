#include "command.h"

namespace pqfeed {

std::vector<CommandEntry> AllCommands() {
  return {
      // The main job.

      // Making data.
      {"generate", "Write a workload's dataset", NewGenerateCommand},

      // Measuring.

      // Looking at data and changing it.

      // Saved results.
  };
}

}  // namespace pqfeed
