#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/stores/bucket_store.h"

namespace pqfeed {

/// "scheme://host[:port][/path]" from the options, the AWS variables or the profile. Empty for AWS
/// itself. Throws kUsage unless it is http or https.
std::string S3Endpoint(const S3Options& options);

/// The object's URL, or the bucket's if the key is empty. `endpoint` is S3Endpoint's.
std::string S3Url(const std::string& endpoint, std::optional<bool> path_style,
                  const std::string& region, const BucketAddress& address);

/// For a response that is not 2xx, or one that holds an error all the same.
HttpProblem ExplainS3Refusal(const HttpResponse& response, bool is_signed);
/// The bucket's region, if a refusal names it.
std::string RegionNamedIn(const HttpResponse& response);

}  // namespace pqfeed
