#include "command.h"

namespace pqfeed {

std::vector<CommandEntry> AllCommands() {
  return {
      // The main job.

      // Making data.

      // Measuring.

      // Looking at data and changing it.

      // Saved results.
  };
}

}  // namespace pqfeed
