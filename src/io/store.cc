#include "io/store.h"

#include <filesystem>

#include "base/fail.h"
#include "base/streaming_copy.h"
#include "io/local/local_store.h"
#include "io/path.h"
#include "io/s3/s3_store.h"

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

bool IsS3Address(std::string_view path) { return path.starts_with("s3://"); }

std::shared_ptr<Store> OpenStore(const std::string& path, const StorageOptions& options) {
  if (IsS3Address(path)) {
    return OpenS3Store(path, options);
  }
  if (const size_t end = path.find("://"); end != std::string::npos && end == path.find('/') - 1) {
    Fail(ErrorKind::kUsage, path, ": ", path.substr(0, end),
         ":// is not supported; give a path or an s3:// address");
  }
  return OpenLocalStore(options);
}

std::string RealFolder(const std::string& path) {
  if (IsS3Address(path)) {
    return JoinPath(path, "");
  }
  std::error_code ignored;
  const auto absolute = std::filesystem::absolute(path.empty() ? "." : path, ignored);
  const auto real = std::filesystem::weakly_canonical(absolute, ignored);
  return JoinPath((real.empty() ? absolute : real).string(), "");
}

}  // namespace pqfeed
