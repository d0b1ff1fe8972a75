#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace pqfeed {

/// Whether this is fit to be part of a host name and of a signature.
bool IsRegionName(std::string_view text);
/// Of a service, such as "s3" or "portal.sso", at AWS itself.
std::string AwsUrl(std::string_view service, std::string_view region);

/// One profile of the AWS configuration files, as they are now. What is not set is empty.
class AwsConfig {
 public:
  /// The profile that the variables choose.
  AwsConfig();

  AwsConfig WithProfile(std::string name) const;
  const std::string& profile() const { return profile_; }
  bool exists() const;

  /// `inner` names one of the indented lines below `name`.
  std::string Get(const char* name, const char* inner = nullptr) const;
  /// From the profile's sso-session section, if it names one.
  std::string SignOn(const char* name) const;
  /// `given`, or else from the variables or the profile. Throws kUsage if it is no region.
  std::string Region(const std::string& given = "") const;
  /// Of a service, such as "s3" or "sso_oidc", from the variables or the profile.
  std::string Endpoint(const std::string& service) const;

 private:
  struct Files;
  std::shared_ptr<const Files> files_;
  std::string profile_;
};

}  // namespace pqfeed
