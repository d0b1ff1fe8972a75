#pragma once

#include <cstdint>
#include <memory>

namespace pqfeed {

/// Gives an HTTP server on loopback the latency of S3. It parses no HTTP: whatever a client
/// sends is a new request, so it serves only reads. It works on threads of its own until destroyed.
class LatencyRelay {
 public:
  static constexpr double kFirstByteSeconds = 0.03;
  /// For each connection.
  static constexpr uint64_t kBytesPerSecond = 50 << 20;
  /// One request in so many is slower by the factor, in both respects.
  static constexpr uint64_t kSlowOneIn = 100;
  static constexpr double kSlowFactor = 10;

  /// Listens on a free loopback port. Throws kIo.
  explicit LatencyRelay(uint16_t upstream_port);
  ~LatencyRelay();
  LatencyRelay(const LatencyRelay&) = delete;
  LatencyRelay& operator=(const LatencyRelay&) = delete;

  uint16_t port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace pqfeed
