#pragma once

#include "io/http/session.h"
#include "io/stores/aws_profile.h"

namespace pqfeed {

/// The keys of a profile with single sign-on. Renews the token that `aws sso login` left, and
/// stores the new one as the AWS tools do, since the old one may then be void.
Credential SignOnToAws(const AwsConfig& config, const ClientSettings& settings);

}  // namespace pqfeed
