#include "io/stores/s3_endpoint.h"

#include "base/fail.h"
#include "io/stores/aws_profile.h"
#include "io/stores/documents.h"
#include "io/stores/xml.h"

namespace pqfeed {

std::string S3Endpoint(const S3Options& options) {
  return options.endpoint_url.empty()
             ? AwsConfig().Endpoint("s3")
             : CleanEndpoint(options.endpoint_url, "https", "the S3 endpoint");
}

std::string S3Url(const std::string& endpoint, std::optional<bool> path_style,
                  const std::string& region, const BucketAddress& address) {
  std::string url = !endpoint.empty() ? endpoint : AwsUrl("s3", region);
  const size_t host = url.find("://") + 3;
  // A numeric host has no names below it, and a certificate does not cover a name with more dots.
  const bool numeric =
      url[host] == '[' || IsMadeOf(url.substr(host, url.find('/', host) - host), "0123456789.:");
  const std::string key = PercentEncodePath(address.key);
  if (path_style.value_or(!endpoint.empty()) || numeric ||
      !IsMadeOf(address.bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")) {
    return Cat(url, "/", PercentEncode(address.bucket), key.empty() ? "" : "/", key);
  }
  return Cat(url.insert(host, address.bucket + "."), "/", key);
}

std::string RegionNamedIn(const HttpResponse& response) {
  std::string region = FirstGiven({response.Header("x-amz-bucket-region"),
                                   ParseXml(response.body).child("Error").child_value("Region")});
  return IsRegionName(region) ? region : "";
}

HttpProblem ExplainS3Refusal(const HttpResponse& response, bool is_signed) {
  const pugi::xml_document document = ParseXml(response.body);
  const pugi::xml_node error = document.child("Error");
  const std::string_view code = error.child_value("Code");
  const int status = response.status;
  const bool expired = code == "ExpiredToken" || code == "TokenRefreshRequired";
  const bool denied = status == 401 || status == 403;
  std::string meaning;
  if (expired) {
    meaning = "the session token has expired, and no newer one was found";
  } else if (code == "RequestTimeTooSkewed") {
    meaning = "this machine's clock differs too much from the server's";
  } else if (denied) {
    meaning = is_signed ? "access denied; check the keys and what they may do, or set "
                          "AWS_REQUEST_PAYER=requester if the requester pays"
                        : "access denied; no credentials were found, so the request was unsigned";
  } else if (code == "NoSuchBucket") {
    meaning = "there is no such bucket";
  } else if (status / 100 == 3 || code == "AuthorizationHeaderMalformed") {
    const std::string region = RegionNamedIn(response);
    meaning = region.empty() ? "the bucket is served elsewhere; check the endpoint and the region"
                             : Cat("the bucket is in the region ", region, "; use its endpoint");
  }
  HttpProblem problem = ExplainStatus(status, code, error.child_value("Message"), meaning);
  problem.failure = code == "RequestTimeout" ? Failure::kOutage : problem.failure;
  // A response to HEAD has no body to name the reason. A request also goes unsigned when the
  // source of its keys failed for a moment, as an instance's does when many workers start at once.
  problem.stale_credential = is_signed ? expired || code == "InvalidToken" ||
                                             code == "InvalidAccessKeyId" ||
                                             (status == 400 && code.empty())
                                       : denied;
  return problem;
}

}  // namespace pqfeed
