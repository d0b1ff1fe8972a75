#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace pqfeed {

/// What was asked of storage. On files these equal the system calls made.
struct IoStats {
  uint64_t opens = 0;
  uint64_t reads = 0;
  uint64_t bytes = 0;
  uint64_t retries = 0;
  /// Time inside storage calls, summed over threads.
  uint64_t wait_ns = 0;
  /// On S3, requests by kind ("GET", "HEAD", "LIST"); empty on files.
  std::map<std::string, uint64_t> requests;
  /// The part of `reads` and `bytes` that was copied from a mapping instead of by pread.
  uint64_t mapped_reads = 0;
  uint64_t mapped_bytes = 0;
  /// Read from the disk cache. The other counts are those of the remote store.
  uint64_t disk_cache_bytes = 0;
};

/// Totals since the reader was opened.
struct ReaderStats {
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  /// The samples' share of their row groups' bytes in storage.
  uint64_t stored_bytes = 0;
  IoStats io;
  uint64_t footer_parses = 0;
  /// Look-ups of row groups (`persistent`), or of dictionaries and pages (`paged`).
  uint64_t cache_hits = 0;
  uint64_t cache_misses = 0;
  /// Time spent on opening, footer parsing, building Arrow's reader and closing, in row-group
  /// loads (`reopen`, `handle`, `persistent`), and the number of those loads.
  uint64_t group_overhead_ns = 0;
  uint64_t group_loads = 0;
  /// Payload bytes by how they were decoded ("in_place", "decoded", "arrow"), then by the reason.
  std::map<std::string, std::map<std::string, uint64_t>> routes;
  uint64_t memory_limit_bytes = 0;
  /// The most that was charged to the budget at once.
  uint64_t memory_peak_bytes = 0;
};

}  // namespace pqfeed
