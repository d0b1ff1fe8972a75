#pragma once

#include <string>

#include "evaluate/record.h"

namespace pqfeed {

// Records of runs that no evaluation made. Each throws Error or one of the JSON library's
// exceptions if what it reads is damaged.

/// From the `hosts` of a run.
Machine MachineOf(const Json& hosts);

/// From the result.json of `pqfeed run`.
Record RecordOfRun(const Json& result);

/// From DLIO's summary.json and the other files that it wrote into `folder`.
Record RecordOfDlio(const Json& summary, const std::string& folder);

}  // namespace pqfeed
