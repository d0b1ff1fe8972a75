#include "io/stores/s3_upload.h"

#include <pugixml.hpp>
#include <sstream>
#include <utility>

#include "base/cancel.h"
#include "base/fail.h"
#include "base/units.h"
#include "io/http/remote_store.h"
#include "io/stores/s3_endpoint.h"

namespace pqfeed {
namespace {

constexpr size_t kPartBytes = 10 * kMiB;
/// S3's limit.
constexpr size_t kMostParts = 10'000;

std::string ElementText(const std::string& xml, const char* root, const char* name) {
  pugi::xml_document document;
  return document.load_buffer(xml.data(), xml.size()) ? document.child(root).child_value(name) : "";
}

class Upload final : public NewFile {
 public:
  Upload(std::shared_ptr<HttpClient> client, std::string address)
      : client_(std::move(client)), address_(std::move(address)) {}

  ~Upload() override {
    sending_.reset();
    if (upload_query_.empty()) {
      return;
    }
    try {
      const CancelScope uninterrupted(nullptr);
      client_->Call({.verb = HttpVerb::kDelete,
                     .address = address_,
                     .action = "abort the upload",
                     .query = upload_query_,
                     .most_retries = 1,
                     .may_wait_out_outages = false});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The error that ended the upload is the one to report. The parts never become an object.
    }
  }

  void Append(std::span<const std::byte> bytes) override {
    ThrowIfCancelled();
    size_ += bytes.size();
    while (!bytes.empty()) {
      if (filling_.size() == kPartBytes) {
        SendPart();
      }
      const size_t taken = std::min(bytes.size(), kPartBytes - filling_.size());
      filling_.reserve(kPartBytes);
      filling_.append(reinterpret_cast<const char*>(bytes.data()), taken);
      bytes = bytes.subspan(taken);
    }
  }

  std::string Stage() override {
    Fail(ErrorKind::kUsage, address_, ": an upload cannot be read before it is complete");
  }

  void Commit() override {
    if (!upload_query_.empty()) {
      SendPart();
      AwaitPart();
    }
    if (HeadObject(*client_, address_)) {
      Fail(ErrorKind::kIo, address_, " exists, and will not be replaced");
    }
    if (upload_query_.empty()) {
      client_->Call({.verb = HttpVerb::kPut,
                     .address = address_,
                     .action = "upload",
                     .body = std::move(filling_)});
    } else {
      Complete();
      upload_query_.clear();
    }
  }

 private:
  void Begin() {
    const auto id = [](const HttpResponse& response) {
      return ElementText(response.body, "InitiateMultipartUploadResult", "UploadId");
    };
    const HttpResponse begun =
        client_->Call({.verb = HttpVerb::kPost,
                       .address = address_,
                       .action = "start the upload",
                       .query = "uploads=",
                       .check = [&](const HttpResponse& response) {
                         return id(response).empty() ? "the answer names no upload" : "";
                       }});
    upload_query_ = "uploadId=" + PercentEncode(id(begun));
  }

  void SendPart() {
    if (upload_query_.empty()) {
      Begin();
    }
    AwaitPart();
    if (etags_.size() == kMostParts) {
      Fail(ErrorKind::kIo, address_, ": an upload cannot be larger than ",
           FormatBytes(kMostParts * kPartBytes));
    }
    const size_t number = etags_.size() + 1;
    sending_ =
        client_->Start({.verb = HttpVerb::kPut,
                        .address = address_,
                        .action = Cat("upload part ", number),
                        .query = Cat("partNumber=", number, "&", upload_query_),
                        .body = std::exchange(filling_, {}),
                        .check = [](const HttpResponse& response) {
                          return response.Header("ETag").empty() ? "the answer has no ETag" : "";
                        }});
  }

  void AwaitPart() {
    if (sending_) {
      etags_.emplace_back(sending_->Response().Header("ETag"));
      sending_.reset();
    }
  }

  std::string PartList() const {
    pugi::xml_document document;
    pugi::xml_node parts = document.append_child("CompleteMultipartUpload");
    parts.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
    for (size_t i = 0; i < etags_.size(); ++i) {
      pugi::xml_node part = parts.append_child("Part");
      part.append_child("ETag").text() = etags_[i].c_str();
      part.append_child("PartNumber").text() = Cat(i + 1).c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw);
    return text.str();
  }

  void Complete() {
    // S3 sends its 200 before it has joined the parts, and an error may still follow in the body.
    const auto check = [](const HttpResponse& response) {
      pugi::xml_document document;
      const bool parsed = document.load_buffer(response.body.data(), response.body.size());
      return parsed && !document.child("CompleteMultipartUploadResult").empty()
                 ? ""
                 : ExplainS3Refusal(response, true).cause;
    };
    try {
      client_->Call({.verb = HttpVerb::kPost,
                     .address = address_,
                     .action = "complete the upload",
                     .query = upload_query_,
                     .body = PartList(),
                     .check = check});
    } catch (const HttpRefusal& refusal) {
      // If only the answer to an earlier attempt was lost, the upload is gone and the object there.
      const auto object = refusal.status() == 404 ? HeadObject(*client_, address_) : std::nullopt;
      if (!object || object->size != size_) {
        throw;
      }
    }
  }

  const std::shared_ptr<HttpClient> client_;
  const std::string address_;
  /// Names the multipart upload; empty while there is none to abort.
  std::string upload_query_;
  uint64_t size_ = 0;
  std::string filling_;
  std::unique_ptr<HttpClient::Pending> sending_;
  std::vector<std::string> etags_;
};

}  // namespace

std::unique_ptr<NewFile> CreateObject(std::shared_ptr<HttpClient> client,
                                      const std::string& address) {
  return std::make_unique<Upload>(std::move(client), address);
}

}  // namespace pqfeed
