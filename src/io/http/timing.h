#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "io/store.h"

namespace pqfeed {

/// What the answers so far say about an endpoint's distance: how many requests to keep in flight,
/// and when one is late enough to be sent a second time. Thread-safe. Times are in nanoseconds.
class HttpTiming {
 public:
  HttpTiming(size_t cores, size_t most_connections);

  /// Counts a request as in flight while it lives.
  class InFlight {
   public:
    explicit InFlight(HttpTiming& timing) : count_(timing.in_flight_), among_(++count_) {}
    ~InFlight() { --count_; }
    InFlight(const InFlight&) = delete;
    InFlight& operator=(const InFlight&) = delete;

    /// How many were in flight at its start or are now, whichever is more.
    size_t among() const { return std::max<size_t>(among_, count_); }

   private:
    std::atomic<size_t>& count_;
    const size_t among_;
  };

  struct Answer {
    /// From the request's sending to the first byte.
    uint64_t latency = 0;
    /// The same with connecting.
    uint64_t wait = 0;
    uint64_t body_bytes = 0;
    uint64_t body_time = 0;
    size_t among = 1;
  };
  void Record(const Answer& answer);

  /// Takes no lock.
  StorageCosts costs() const;
  /// How long a request may bring nothing before it is late.
  uint64_t patience() const;
  /// Whether a new request would bring the rest of a body far sooner than the one that has taken
  /// `time` over its first `received` bytes.
  bool IsCrawling(uint64_t received, uint64_t time, uint64_t remaining) const;
  /// Takes leave to ask for so many bytes a second time. It is rationed, so that a server which is
  /// slow for everyone does not get double the load.
  bool MayDuplicate(uint64_t now, uint64_t bytes);

 private:
  /// For the first byte of a request that is sent now.
  double ExpectedWait() const;

  const size_t least_depth_;
  const size_t most_depth_;
  /// The least, since queues that we build ourselves must not pass for distance. 0 until known.
  std::atomic<uint64_t> latency_ = 0;
  std::atomic<uint64_t> answers_ = 0;
  std::atomic<size_t> in_flight_ = 0;
  std::atomic<double> usual_wait_ = 0;
  /// Of the requests that were among few.
  std::atomic<double> unqueued_wait_ = 0;
  std::atomic<double> usual_time_per_byte_ = 0;
  std::mutex mutex_;
  double duplicates_allowed_;
  uint64_t allowed_at_ = 0;
  double duplicate_bytes_allowed_ = 0;
  uint64_t answered_at_ = 0;
};

}  // namespace pqfeed
