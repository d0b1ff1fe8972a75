#pragma once

#include <memory>
#include <string>

#include "io/http/session.h"

namespace pqfeed {

/// The keys in the options, or else those that the AWS tools would find. A source that is set up
/// and fails is an error, and never leads on to another identity. Throws kUsage for half a pair of
/// keys.
std::unique_ptr<Credentials> AwsCredentials(const S3Options& options,
                                            const ClientSettings& settings);

HttpRequest::Proof AwsProof(const Credential& keys, std::string region, std::string service);

}  // namespace pqfeed
