#include "io/http/retry.h"

#include <algorithm>

#include "pqfeed/storage_options.h"

namespace pqfeed {

namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kFirstDelay = std::chrono::milliseconds(50);
constexpr nanoseconds kLongestDelay = std::chrono::seconds(2);
constexpr nanoseconds kLongestDelayInOutage = std::chrono::seconds(10);
/// Bounds the whole, where each attempt runs into the time-out.
constexpr std::chrono::duration<double> kTimePerRetry(2.5);
constexpr nanoseconds kPatiencePerRetry = std::chrono::seconds(90);

}  // namespace

nanoseconds PatienceFor(uint32_t retries) {
  // Whoever lowers the retries wants an error soon.
  return retries < S3Options().retries ? nanoseconds(0)
                                       : kPatiencePerRetry * std::min<uint32_t>(retries, 100'000);
}

std::optional<nanoseconds> RetryDelay(Failure failure, const RetryPolicy& policy, uint64_t retries,
                                      nanoseconds failing_for, nanoseconds least, double chance) {
  const bool may_retry = failure != Failure::kFinal && retries < policy.retries &&
                         failing_for + least <= kTimePerRetry * policy.retries &&
                         (failure != Failure::kUnreachable || retries == 0);
  const bool may_wait = failure >= Failure::kUnreachable && failing_for + least < policy.patience;
  if (!may_retry && !may_wait) {
    return std::nullopt;
  }
  // Half of the delay is random, so that workers which failed together do not return together.
  const nanoseconds ceiling =
      std::min(std::clamp(failing_for / 10, kLongestDelay, kLongestDelayInOutage),
               kFirstDelay * (int64_t{1} << std::min<uint64_t>(retries, 16)));
  return least + std::chrono::duration_cast<nanoseconds>(ceiling * (1 + chance) / 2);
}

}  // namespace pqfeed
