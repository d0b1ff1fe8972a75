#include "write/output.h"

#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <exception>
#include <map>

#include "base/checked.h"
#include "base/machine.h"
#include "base/units.h"
#include "write/source_footer.h"

namespace pqfeed {
namespace {

class Sink final : public arrow::io::OutputStream {
 public:
  explicit Sink(NewFile& file) : file_(file) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    if (!failure_) {
      try {
        file_.Append({static_cast<const std::byte*>(data), static_cast<size_t>(size)});
        position_ += size;
      } catch (...) {
        failure_ = std::current_exception();
      }
    }
    return failure_ ? arrow::Status::IOError("writing failed") : arrow::Status::OK();
  }

  arrow::Result<int64_t> Tell() const override { return position_; }
  bool closed() const override { return closed_; }
  arrow::Status Close() override {
    closed_ = true;
    return arrow::Status::OK();
  }

  int64_t position() const { return position_; }
  void ThrowIfFailed() const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  NewFile& file_;
  int64_t position_ = 0;
  bool closed_ = false;
  std::exception_ptr failure_;
};

}  // namespace

uint64_t WriteThroughArrow(
    NewFile& file, const std::string& path,
    const std::function<void(const std::shared_ptr<arrow::io::OutputStream>&)>& write) {
  const auto sink = std::make_shared<Sink>(file);
  try {
    write(sink);
  } catch (const parquet::ParquetException& error) {
    sink->ThrowIfFailed();
    Fail(ErrorKind::kIo, path, ": cannot write: ", error.what());
  } catch (...) {
    sink->ThrowIfFailed();
    throw;
  }
  sink->ThrowIfFailed();
  return sink->position();
}

arrow::Compression::type ArrowCodecNamed(const std::string& name) {
  static const std::map<std::string, arrow::Compression::type> kCodecs = {
      {"none", arrow::Compression::UNCOMPRESSED}, {"snappy", arrow::Compression::SNAPPY},
      {"gzip", arrow::Compression::GZIP},         {"zstd", arrow::Compression::ZSTD},
      {"lz4", arrow::Compression::LZ4},           {"brotli", arrow::Compression::BROTLI}};
  const auto found = kCodecs.find(name);
  if (found == kCodecs.end()) {
    Fail(ErrorKind::kUsage, "cannot write with compression '", name,
         "': choose none, snappy, gzip, zstd, lz4 or brotli");
  }
  return found->second;
}

std::string ReadMarker(Store& store, const FileInfo& file) {
  try {
    const auto keys = SourceFooter(*store.Open(file)).head().key_value_metadata();
    return keys ? keys->Get(kMarkerKey).ValueOr("") : "";
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCorrupt && error.kind() != ErrorKind::kUnsupported) {
      throw;
    }
    return "";
  }
}

void RequireFreeSpace(Store& store, const std::string& path, uint64_t needed) {
  if (const std::optional<uint64_t> free = store.FreeBytes(path); free && *free < needed) {
    Fail(ErrorKind::kIo, path, ": not enough free space: about ", FormatBytes(needed),
         " is needed, and ", FormatBytes(*free), " is free");
  }
}

size_t WritersThatFit(size_t threads, uint64_t files, uint64_t memory_bytes,
                      uint64_t writer_bytes) {
  constexpr uint64_t kStep = 16 * kMiB;  // so that the amount named also serves the next start
  const uint64_t ceiling = memory_bytes == 0 ? DefaultMemoryBudget() : memory_bytes;
  const uint64_t process = ResidentBytes() + kStep;
  if (files > 0 && ceiling < process + writer_bytes) {
    Fail(ErrorKind::kMemory, "a memory budget of ", FormatBudget(ceiling),
         " is too small to write one file: it takes --memory ",
         FormatBudget(RoundUp(process + writer_bytes, kStep) + kStep));
  }
  return std::min(
      {threads == 0 ? UsableCores() : threads, files, (ceiling - process) / writer_bytes});
}

}  // namespace pqfeed
