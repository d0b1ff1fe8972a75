#include "io/store.h"

#include <filesystem>
#include <utility>

#include "base/fail.h"
#include "base/streaming_copy.h"
#include "io/local/local_store.h"
#include "io/path.h"
#include "io/stores/stores.h"

namespace pqfeed {

void File::Copy(uint64_t offset, std::span<std::byte> out) {
  const bool may_map = MayMap();
  while (may_map && !out.empty()) {
    const std::optional<SharedBytes> view = Map(offset, PieceToCopy(offset, out.size()));
    if (!view) {
      break;
    }
    CopyToBatch(view->bytes, out.data());
    offset += view->bytes.size();
    out = out.subspan(view->bytes.size());
  }
  ReadAt(offset, out);
}

namespace {

thread_local bool without_waiting = false;

}  // namespace

WithoutWaitingForOutages::WithoutWaitingForOutages(bool applies)
    : outer_(std::exchange(without_waiting, applies)) {}

WithoutWaitingForOutages::~WithoutWaitingForOutages() { without_waiting = outer_; }

bool WithoutWaitingForOutages::Applies() { return without_waiting; }

std::shared_ptr<Store> OpenStore(const std::string& path, const StorageOptions& options) {
  const std::string_view name = StoreNameOf(path);
  if (name.empty()) {
    return OpenLocalStore(options);
  }
  const auto open = name == "s3"      ? OpenS3Store
                    : name == "gs"    ? OpenGcsStore
                    : name == "az"    ? OpenAzureStore
                    : name == "hf"    ? OpenHubStore
                    : name == "https" ? OpenWebStore
                                      : nullptr;
  if (open == nullptr) {
    Fail(ErrorKind::kUsage, name,
         ":// is not supported; give a path, or an s3://, gs://, az://, abfss://, hf:// or "
         "https:// address");
  }
  std::shared_ptr<Store> store = open(path, options);
  if (options.direct_io) {
    Fail(ErrorKind::kIo, PublicAddress(path),
         ": direct I/O is not available: remote storage does not go through the page cache");
  }
  return store;
}

void RefuseWriting(const std::string& path) {
  Fail(ErrorKind::kUsage, PublicAddress(path), ": pqfeed only reads ", SchemeOf(path),
       "://; write to a folder or to s3://, and upload from there");
}

std::shared_ptr<Store> OpenStoreToWrite(const std::string& path, const StorageOptions& options) {
  if (IsRemoteAddress(path) && !IsS3Address(path)) {
    RefuseWriting(path);
  }
  return OpenStore(path, options);
}

std::string RealFolder(const std::string& path) {
  if (IsRemoteAddress(path)) {
    return JoinPath(path, "");
  }
  std::error_code ignored;
  const auto absolute = std::filesystem::absolute(path.empty() ? "." : path, ignored);
  const auto real = std::filesystem::weakly_canonical(absolute, ignored);
  return JoinPath((real.empty() ? absolute : real).string(), "");
}

}  // namespace pqfeed
