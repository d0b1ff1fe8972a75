#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace pqfeed {

/// What a failed attempt tells about the next.
enum class Failure {
  kFinal,        // 403, 404 and the like
  kPassing,      // an answer that is not what was asked for
  kUnreachable,  // an endpoint that has never answered
  kOutage,       // 5xx, a stall, a cut body, a server that is restarting
  kRateLimit,    // 429
};

struct RetryPolicy {
  uint32_t retries = 0;
  /// For how long an outage or a rate limit is waited out, beyond the retries.
  std::chrono::nanoseconds patience{0};
};

/// What `retries` gives a store that waits out outages.
std::chrono::nanoseconds PatienceFor(uint32_t retries);

/// How long to wait before trying again, or nothing to give up. `retries` have been made so far,
/// over `failing_for`, and the server asks for `least`. `chance` is uniform in [0, 1).
std::optional<std::chrono::nanoseconds> RetryDelay(Failure failure, const RetryPolicy& policy,
                                                   uint64_t retries,
                                                   std::chrono::nanoseconds failing_for,
                                                   std::chrono::nanoseconds least, double chance);

}  // namespace pqfeed
