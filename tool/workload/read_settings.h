#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/collective.h"
#include "pqfeed/reader.h"
#include "workload/workload.h"

namespace pqfeed {

enum class PageCacheMode { kEvict, kKeep, kMap, kBypass };

inline bool KeepsPageCache(PageCacheMode mode) {
  return mode == PageCacheMode::kKeep || mode == PageCacheMode::kMap;
}

std::string_view Name(PageCacheMode mode);
/// Throws kUsage.
PageCacheMode ParsePageCacheMode(std::string_view name);

/// The flags that say how to read, which several commands share.
struct ReadSettings {
  std::vector<std::string> columns;
  std::vector<std::string> ragged;
  std::string split;
  std::string config;
  bool partitions = false;
  bool decode_npy = false;
  bool skip_checksums = false;
  /// 0 for the default.
  uint64_t memory_bytes = 0;
  uint64_t cache_bytes = 0;
  std::string disk_cache;
  uint64_t disk_cache_bytes = ReaderOptions().disk_cache_bytes;
  /// Empty leaves it to the workload.
  std::optional<PageCacheMode> page_cache;

  PageCacheMode PageCacheFor(const Workload& workload) const;
  /// The ceiling for one process: the default is shared among the ranks of a host.
  uint64_t MemoryFor(const Placement& placement) const;
  /// The flags that give these settings.
  std::vector<std::string> Arguments() const;
};

/// Options for reading `data`. `process_bytes` covers what the process holds now, and what its
/// libraries and `threads` more threads will come to hold.
ReaderOptions MakeReaderOptions(ReaderKind kind, const std::string& data, const Workload& workload,
                                const ReadSettings& settings, const Placement& placement = {},
                                uint64_t threads = 1);

/// The workload's order and batches, for one accelerator that reads all of the dataset.
LoaderOptions MakeLoaderOptions(const Workload& workload);

}  // namespace pqfeed
