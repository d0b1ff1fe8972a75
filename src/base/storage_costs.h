#pragma once

#include <cstddef>
#include <cstdint>

namespace pqfeed {

/// What reading costs. It is all that the layers above know about the kind of storage.
struct StorageCosts {
  /// Offsets, sizes and addresses that are multiples of this need no extra copy.
  uint64_t alignment = 1;
  /// The most memory that this copy takes, for each read that is under way.
  uint64_t bounce_bytes = 0;
  /// The size of request that gives the best throughput.
  uint64_t request_bytes = 1 << 20;
  /// Reading this many unwanted bytes costs about as much as another request.
  uint64_t gap_bytes = 4 << 10;
  /// Requests that the store keeps in flight.
  size_t depth = 1;
  /// Bytes that should be on their way ahead of a sequential reader, if memory allows.
  uint64_t read_ahead_bytes = 0;
  /// The system keeps what was read, so that small and repeated reads are cheap.
  bool cached = true;
  /// The device writes into the reader's memory, and does so faster into huge pages.
  bool wants_huge_pages = false;
  /// What storage could deliver in the time that one small request takes.
  uint64_t round_trip_bytes = 256 << 10;
};

}  // namespace pqfeed
