#include <map>
#include <mutex>

#include "base/fail.h"
#include "io/path.h"
#include "io/stores/aws_credentials.h"
#include "io/stores/aws_profile.h"
#include "io/stores/documents.h"
#include "io/stores/s3_endpoint.h"
#include "io/stores/s3_upload.h"
#include "io/stores/stores.h"
#include "io/stores/xml.h"

namespace pqfeed {

namespace {

class S3Service final : public Service {
 public:
  S3Service(const S3Options& options, const AwsConfig& config, const ClientSettings& settings)
      : Service(FirstGiven({S3Endpoint(options), "AWS"})),
        custom_endpoint_(endpoint() == "AWS" ? "" : endpoint()),
        path_style_(options.force_path_style),
        default_region_(config.Region(options.region)),
        requester_pays_(LowerCase(Variable("AWS_REQUEST_PAYER")) == "requester" ||
                        SaysYes(Variable("AWS_REQUEST_PAYER"))),
        credentials_(AwsCredentials(options, settings)) {
    const std::string style = config.Get("s3", "addressing_style");
    if (!path_style_ && (style == "path" || style == "virtual")) {
      path_style_ = style == "path";
    }
  }

  Credentials* CredentialsFor(const HttpCall& /*call*/) override { return credentials_.get(); }

  void Prepare(const HttpCall& call, const Credential& keys, HttpRequest& request) override {
    BucketAddress address(call.address);
    if (call.verb == HttpVerb::kList) {
      address.key.clear();
    }
    std::string region = default_region_;
    if (const std::lock_guard lock(mutex_); regions_.contains(address.bucket)) {
      region = regions_[address.bucket];
    }
    request.url = Cat(S3Url(custom_endpoint_, path_style_, region, address),
                      call.query.empty() ? "" : "?", call.query);
    request.proof = AwsProof(keys, region, "s3");
    if (const std::string etag = call.object ? call.object->version() : ""; !etag.empty()) {
      request.headers.emplace_back("If-Match", Cat("\"", BareEtag(etag), "\""));
    }
    if (requester_pays_) {
      request.headers.emplace_back("x-amz-request-payer", "requester");
    }
  }

  HttpProblem Explain(const HttpCall& call, const HttpRequest& sent,
                      const HttpResponse& response) override {
    HttpProblem problem = ExplainS3Refusal(response, !sent.proof.access_key_id.empty());
    const std::string region = RegionNamedIn(response);
    problem.moved =
        !region.empty() && region != sent.proof.region && problem.failure == Failure::kFinal;
    if (problem.moved) {
      const std::lock_guard lock(mutex_);
      regions_[BucketAddress(call.address).bucket] = region;
    }
    return problem;
  }

 private:
  /// Empty for AWS.
  const std::string custom_endpoint_;
  std::optional<bool> path_style_;
  const std::string default_region_;
  const bool requester_pays_;
  const std::unique_ptr<Credentials> credentials_;
  std::mutex mutex_;
  /// By bucket, as servers have named them.
  std::map<std::string, std::string> regions_;
};

std::shared_ptr<HttpClient> MakeS3Client(const StorageOptions& options) {
  const AwsConfig config;
  const ClientSettings settings(
      options, FirstGiven({Variable("AWS_CA_BUNDLE", "SSL_CERT_FILE"), config.Get("ca_bundle")}));
  return HttpClient::Make(settings, std::make_unique<S3Service>(options.s3, config, settings));
}

class S3Store final : public BucketStore {
 public:
  using BucketStore::BucketStore;

  void MakeFolder(const std::string& path) override {
    if (!Stat(path)) {
      client()->Call(
          {.verb = HttpVerb::kPut, .address = JoinPath(path, ""), .action = "make the folder"});
    }
  }

  std::unique_ptr<NewFile> Create(const std::string& path) override {
    return CreateObject(client(), ObjectAddress(path));
  }

  void Remove(const std::string& path) override {
    CallIfExists(
        *client(),
        {.verb = HttpVerb::kDelete, .address = ObjectAddress(path), .action = "remove it"});
  }

 private:
  /// Without a key, the same requests would make and remove the bucket.
  static std::string ObjectAddress(const std::string& path) {
    if (BucketAddress(path).key.empty()) {
      Fail(ErrorKind::kUsage, path, " is a bucket, not an object");
    }
    return path;
  }

  std::string PageQuery(const PageRequest& request) const override {
    return FormOf({{"list-type", "2"},
                   {"delimiter", request.delimiter},
                   {"max-keys", request.most},
                   {"prefix", request.prefix},
                   {"continuation-token", request.token}});
  }

  std::optional<Page> ParsePage(const PageRequest& request,
                                const std::string& text) const override {
    const pugi::xml_document document = ParseXml(text);
    const pugi::xml_node result = document.child("ListBucketResult");
    const std::string_view truncated = result.child_value("IsTruncated");
    if (truncated != "true" && truncated != "false") {
      return std::nullopt;
    }
    const std::string_view echoed = result.child_value("ContinuationToken");
    Page page{.is_last = truncated == "false",
              .next = result.child_value("NextContinuationToken"),
              .subject = Cat(result.child_value("Name"), "/", result.child_value("Prefix")),
              .is_sound = echoed.empty() || echoed == request.token};
    for (const pugi::xml_node object : result.children("Contents")) {
      const std::optional<uint64_t> size = ParseWholeNumber(object.child_value("Size"));
      page.is_sound &= size.has_value();
      page.entries.push_back({.path = object.child_value("Key"),
                              .size = size.value_or(0),
                              .mtime_ns = ParseTime(object.child_value("LastModified")),
                              .etag = std::string(BareEtag(object.child_value("ETag")))});
    }
    for (const pugi::xml_node folder : result.children("CommonPrefixes")) {
      page.entries.push_back({.path = folder.child_value("Prefix"), .is_folder = true});
    }
    // Servers differ on whether the count includes folders.
    page.is_sound &=
        ParseWholeNumber(result.child_value("KeyCount")).value_or(0) <= page.entries.size();
    return page;
  }
};

}  // namespace

std::shared_ptr<Store> OpenS3Store(const std::string& address, const StorageOptions& options) {
  [[maybe_unused]] const BucketAddress checked(address);
  return std::make_shared<S3Store>(MakeS3Client(options));
}

void MakeS3Bucket(const std::string& address, const S3Options& options) {
  MakeS3Client({.s3 = options})
      ->Call({.verb = HttpVerb::kPut,
              .address = BucketAddress(address).root,
              .action = "make the bucket"});
}

}  // namespace pqfeed
