#include "io/stores/bucket_store.h"

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"

namespace pqfeed {

BucketAddress::BucketAddress(std::string_view address) {
  const std::string_view scheme = SchemeOf(address);
  const std::string_view rest = scheme.empty() ? "" : address.substr(scheme.size() + 3);
  bucket = rest.substr(0, rest.find('/'));
  root = Cat(scheme, "://", bucket, "/");
  key = rest.substr(std::min(bucket.size() + 1, rest.size()));
  const bool is_azure = StoreNameOf(address) == "az";
  if (const size_t at = bucket.find('@'); is_azure && at != bucket.npos) {
    host = bucket.substr(at + 1);
    bucket.resize(at);
  }
  if (bucket.empty() || Cat(bucket, host).find_first_of(":@?*[#") != std::string::npos ||
      PublicAddress(address) != address) {
    Fail(ErrorKind::kUsage, is_azure ? "an Azure address must look like az://container/prefix or "
                                       "abfss://container@account.dfs.core.windows.net/prefix; a "
                                       "SAS goes in AZURE_STORAGE_SAS_TOKEN"
                            : scheme == "s3"
                                ? "an S3 address must look like s3://bucket/prefix; keys and the "
                                  "endpoint come from the AWS variables or the storage options"
                                : "a GCS address must look like gs://bucket/prefix");
  }
  // libcurl sends only a path that it has normalised, which would be another object's.
  if (const std::string parts = Cat("/", bucket, "/", key, "/");
      parts.find("/./") != parts.npos || parts.find("/../") != parts.npos) {
    Fail(ErrorKind::kUsage, address, ": keys with . or .. between slashes are not supported");
  }
}

/// The pages of one listing. A page counts only if it is whole and continues the ones before.
class BucketStore::Listing {
 public:
  Listing(BucketStore& store, const std::string& folder, PageRequest request)
      : store_(store), folder_(folder), address_(folder), request_(std::move(request)) {
    request_.prefix = address_.key.substr(0, address_.key.find_last_not_of('/') + 1);
    request_.prefix += request_.prefix.empty() ? "" : "/";
  }

  bool is_bucket() const { return request_.prefix.empty(); }
  bool complete() const { return complete_; }
  /// Markers of folders count too.
  bool found_any() const { return !keys_.empty(); }
  std::vector<FileInfo> TakeFiles() { return std::move(files_); }

  void FetchPage() {
    store_.client()->Call(
        {.verb = HttpVerb::kList,
         .address = folder_,
         .action = "list it",
         .query = store_.PageQuery(request_),
         .check = [this](const HttpResponse& response) { return Accept(response.body); }});
  }

 private:
  /// Takes the page in, or else says what is wrong with it and changes nothing.
  std::string Accept(const std::string& text) {
    std::optional<Page> page = store_.ParsePage(request_, text);
    if (!page) {
      return Cat("page ", tokens_.size() + 1, " of the answer is not a listing");
    }
    if (!page->is_last && (page->next.empty() || tokens_.contains(page->next))) {
      return Cat("the listing does not say where it goes on",
                 IsS3Address(folder_) ? "; the server must support ListObjectsV2" : "");
    }
    const auto belongs = [&](const FileInfo& entry) {
      return !entry.path.empty() && entry.path.starts_with(request_.prefix) &&
             (entry.is_folder || !keys_.contains(entry.path)) &&
             entry.etag.find_first_of("\r\n") == std::string::npos;
    };
    if (!page->is_sound || (!request_.token.empty() && page->subject != subject_) ||
        !std::ranges::all_of(page->entries, belongs)) {
      return Cat("page ", tokens_.size() + 1, " of the answer does not belong to this listing");
    }
    subject_ = page->subject;
    request_.token = page->next;
    tokens_.insert(page->next);
    complete_ = page->is_last;
    for (FileInfo& entry : page->entries) {
      const bool is_new = keys_.insert(entry.path).second;
      if (is_new && entry.is_folder == entry.path.ends_with('/') && entry.path != request_.prefix) {
        entry.path.resize(entry.path.size() - (entry.is_folder ? 1 : 0));
        entry.path.insert(0, address_.root);
        files_.push_back(std::move(entry));
      }
    }
    return "";
  }

  BucketStore& store_;
  const std::string& folder_;
  const BucketAddress address_;
  PageRequest request_;
  std::string subject_;
  std::unordered_set<std::string> tokens_;
  std::unordered_set<std::string> keys_;
  std::vector<FileInfo> files_;
  bool complete_ = false;
};

bool BucketStore::IsFolder(const std::string& folder) {
  Listing listing(*this, folder, {.delimiter = "/", .most = "2"});
  do {
    listing.FetchPage();
  } while (!listing.complete() && !listing.found_any());
  return listing.found_any() || listing.is_bucket();
}

std::vector<FileInfo> BucketStore::Entries(const std::string& folder, bool recursive) {
  Listing listing(*this, folder, {.delimiter = recursive ? "" : "/"});
  while (!listing.complete()) {
    listing.FetchPage();
  }
  return listing.TakeFiles();
}

std::optional<FileInfo> BucketStore::Stat(const std::string& path) {
  FileInfo folder{.path = path, .is_folder = true};
  std::optional<FileInfo> object;
  try {
    if (!BucketAddress(path).key.empty() && !path.ends_with('/')) {
      object = FindObject(path);
    }
  } catch (const HttpRefusal& refusal) {
    // Keys that are good for "data/*" may not ask about "data". And a listing's answer can give a
    // reason, or the bucket's region, which one to HEAD cannot.
    if (refusal.status() < 300 || refusal.status() > 403) {
      throw;
    }
    if (IsFolder(path)) {
      return folder;
    }
    return FindObject(path);
  }
  // Some tools mark a folder with an empty object of the same name.
  return (!object || object->size == 0) && IsFolder(path) ? folder : object;
}

std::optional<FileInfo> BucketStore::FindObject(const std::string& address) {
  return HeadObject(*client(), address);
}

std::optional<FileInfo> HeadObject(HttpClient& client, const std::string& address) {
  const auto size = [](const HttpResponse& response) {
    return ParseWholeNumber(response.Header("Content-Length"));
  };
  const std::optional<HttpResponse> head =
      CallIfExists(client, {.verb = HttpVerb::kHead,
                            .address = address,
                            .action = "look it up",
                            .check = [&](const HttpResponse& response) {
                              return size(response) ? "" : "the server's answer has no size";
                            }});
  if (!head) {
    return std::nullopt;
  }
  return FileInfo{.path = address,
                  .size = *size(*head),
                  .mtime_ns = ParseTime(head->Header("Last-Modified")),
                  .etag = std::string(BareEtag(head->Header("ETag")))};
}

}  // namespace pqfeed
