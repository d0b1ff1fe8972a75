#pragma once

#include <string>

#include "io/http/credentials.h"

namespace pqfeed {

/// The sources of keys that AWS's own library asks.
enum class AwsAgent { kContainer, kInstance, kConsoleLogin };

/// Throws if it gives none. `profile` is for kConsoleLogin, and `ca_file` may be empty.
Credential AskAwsAgent(AwsAgent agent, const std::string& profile, const std::string& ca_file);

}  // namespace pqfeed
