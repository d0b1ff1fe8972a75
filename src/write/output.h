#pragma once

#include <arrow/util/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "io/store.h"

namespace arrow::io {
class OutputStream;
}  // namespace arrow::io

namespace pqfeed {

/// Calls `write` with a stream for Arrow's writer that ends in `file`, and returns the bytes
/// written. What the file threw comes out as it was; Arrow's own errors become kIo, naming `path`.
uint64_t WriteThroughArrow(
    NewFile& file, const std::string& path,
    const std::function<void(const std::shared_ptr<arrow::io::OutputStream>&)>& write);

/// Throws kUsage, listing the codecs that can be written.
arrow::Compression::type ArrowCodecNamed(const std::string& name);

/// The footer's key for how we made a file, by which a second run knows the first one's work.
constexpr const char* kMarkerKey = "pqfeed.origin";
/// Empty if the file has none, or is not Parquet.
std::string ReadMarker(Store& store, const FileInfo& file);

/// What one upload to a remote store holds in memory.
constexpr uint64_t kUploadBytes = uint64_t{24} << 20;

/// Throws kIo, with both amounts, unless `needed` bytes fit at `path`.
void RequireFreeSpace(Store& store, const std::string& path, uint64_t needed);

/// How many files to write at once: at most `threads` (0 for one per core) and `files`, within a
/// ceiling for the process (0 for the default). Throws kMemory, with the amount needed, if none.
size_t WritersThatFit(size_t threads, uint64_t files, uint64_t memory_bytes, uint64_t writer_bytes);

}  // namespace pqfeed
