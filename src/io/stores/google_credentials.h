#pragma once

#include <memory>

#include "io/http/session.h"

namespace pqfeed {

/// Google's application default credentials: Credential::token is the bearer token, and
/// Credential::id the project that is charged for quota. An emulator gets those of the metadata
/// server only if a variable names that.
std::unique_ptr<Credentials> GoogleCredentials(const ClientSettings& settings, bool for_emulator);

}  // namespace pqfeed
