#include "io/stores/aws_profile.h"

#include <aws/common/string.h>
#include <aws/sdkutils/aws_profile.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

#include "base/fail.h"
#include "io/stores/documents.h"

namespace pqfeed {
namespace {

using AwsString = std::unique_ptr<aws_string, decltype(&aws_string_destroy)>;
using AwsProfiles =
    std::unique_ptr<aws_profile_collection, decltype(&aws_profile_collection_release)>;

AwsString Owned(aws_string* text) { return {text, aws_string_destroy}; }
AwsProfiles Owned(aws_profile_collection* profiles) {
  return {profiles, aws_profile_collection_release};
}
AwsString ToAwsString(const char* text) {
  return Owned(aws_string_new_from_c_str(aws_default_allocator(), text));
}

AwsProfiles ReadProfiles(const AwsString& path, aws_profile_source_type type) {
  return Owned(path
                   ? aws_profile_collection_new_from_file(aws_default_allocator(), path.get(), type)
                   : nullptr);
}

/// `inner` names one of the indented lines below `name`.
std::string Property(const aws_profile* section, const char* name, const char* inner = nullptr) {
  const aws_profile_property* property =
      section != nullptr ? aws_profile_get_property(section, ToAwsString(name).get()) : nullptr;
  if (property == nullptr) {
    return "";
  }
  const aws_string* value =
      inner != nullptr ? aws_profile_property_get_sub_property(property, ToAwsString(inner).get())
                       : aws_profile_property_get_value(property);
  return value != nullptr ? aws_string_c_str(value) : "";
}

}  // namespace

bool IsRegionName(std::string_view text) {
  return text.size() < 64 &&
         IsMadeOf(text, "_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-");
}

std::string AwsUrl(std::string_view service, std::string_view region) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kDomains = {
      {{"cn-", "amazonaws.com.cn"},
       {"eusc-", "amazonaws.eu"},
       {"us-iso-", "c2s.ic.gov"},
       {"us-isob-", "sc2s.sgov.gov"},
       {"us-isof-", "csp.hci.ic.gov"},
       {"eu-isoe-", "cloud.adc-e.uk"},
       {"", "amazonaws.com"}}};
  const auto* domain = std::ranges::find_if(
      kDomains, [&](const auto& each) { return region.starts_with(each.first); });
  return Cat("https://", service, ".", region, ".", domain->second);
}

struct AwsConfig::Files {
  const aws_profile* Section(aws_profile_section_type type, const std::string& name) const {
    const AwsProfiles& file = type == AWS_PROFILE_SECTION_TYPE_PROFILE ? both : config;
    return file ? aws_profile_collection_get_section(file.get(), type,
                                                     ToAwsString(name.c_str()).get())
                : nullptr;
  }

  AwsProfiles config = ReadProfiles(
      Owned(aws_get_config_file_path(aws_default_allocator(), nullptr)), AWS_PST_CONFIG);
  AwsProfiles credentials = ReadProfiles(
      Owned(aws_get_credentials_file_path(aws_default_allocator(), nullptr)), AWS_PST_CREDENTIALS);
  AwsProfiles both = Owned(aws_profile_collection_new_from_merge(aws_default_allocator(),
                                                                 config.get(), credentials.get()));
};

AwsConfig::AwsConfig()
    : files_(std::make_shared<Files>()),
      profile_(FirstGiven({Variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "default"})) {}

AwsConfig AwsConfig::WithProfile(std::string name) const {
  AwsConfig other = *this;
  other.profile_ = std::move(name);
  return other;
}

bool AwsConfig::exists() const {
  return files_->Section(AWS_PROFILE_SECTION_TYPE_PROFILE, profile_) != nullptr;
}

std::string AwsConfig::Get(const char* name, const char* inner) const {
  return Property(files_->Section(AWS_PROFILE_SECTION_TYPE_PROFILE, profile_), name, inner);
}

std::string AwsConfig::SignOn(const char* name) const {
  return FirstGiven(
      {Property(files_->Section(AWS_PROFILE_SECTION_TYPE_SSO_SESSION, Get("sso_session")), name),
       Get(name)});
}

std::string AwsConfig::Region(const std::string& given) const {
  std::string region =
      FirstGiven({given, Variable("AWS_REGION", "AWS_DEFAULT_REGION"), Get("region"), "us-east-1"});
  if (!IsRegionName(region)) {
    Fail(ErrorKind::kUsage, "the S3 region must be a name such as us-east-1");
  }
  return region;
}

std::string AwsConfig::Endpoint(const std::string& service) const {
  if (SaysYes(FirstGiven({Variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                          Get("ignore_configured_endpoint_urls")}))) {
    return "";
  }
  std::string name = service;
  std::ranges::transform(name, name.begin(),
                         [](char letter) { return static_cast<char>(std::toupper(letter)); });
  const std::string given =
      FirstGiven({Variable(Cat("AWS_ENDPOINT_URL_", name).c_str(), "AWS_ENDPOINT_URL"),
                  Property(files_->Section(AWS_PROFILE_SECTION_TYPE_SERVICES, Get("services")),
                           service.c_str(), "endpoint_url"),
                  Get("endpoint_url")});
  return given.empty() ? "" : CleanEndpoint(given, "https", Cat("the ", name, " endpoint"));
}

}  // namespace pqfeed
