#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/units.h"
#include "io/local/mapped_file.h"
#include "io/local/posix.h"
#include "io/local/read_pool.h"
#include "io/meter.h"
#include "io/store.h"

namespace pqfeed {

constexpr uint64_t kDirectAlignment = 4 * kKiB;
/// Reads in flight. Each takes a thread while it lasts.
constexpr size_t kLocalDepth = 32;
/// A little over one huge page, so that a FLUX sample is one request wherever it starts.
constexpr uint64_t kBounceBytes = 2 * kMiB + 256 * kKiB;

/// Aligned buffers for direct reads, of which a few are kept for reuse. Thread-safe.
class BouncePool {
 public:
  Buffer Take();
  void GiveBack(Buffer buffer);

 private:
  std::mutex mutex_;
  std::vector<Buffer> idle_;
};

/// What a local store shares with its files, which may outlive it.
struct LocalContext {
  LocalContext(const StorageOptions& options, std::shared_ptr<SystemCalls> system_calls)
      : direct(options.direct_io),
        map_cached(options.map_cached),
        mapped(std::make_shared<MappedFiles>(map_cached ? options.keep_mapped_bytes : 0)),
        calls(std::move(system_calls)),
        meter(options.on_request) {}

  bool direct;
  bool map_cached;
  std::shared_ptr<MappedFiles> mapped;
  std::shared_ptr<SystemCalls> calls;
  Meter meter;
  BouncePool bounce;
  ReadPool reads{kLocalDepth};
};

std::shared_ptr<File> OpenLocalFile(std::shared_ptr<LocalContext> context, const FileInfo& info);

}  // namespace pqfeed
