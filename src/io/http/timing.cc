#include "io/http/timing.h"

#include <algorithm>
#include <bit>

#include "base/clock.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// From this latency on, a request spends more time on the way than in the server.
constexpr uint64_t kFarNs = 8'000'000;
/// One request in flight for each of these in the latency.
constexpr uint64_t kLatencyPerRequestNs = 100'000;
constexpr size_t kMostDepth = 256;
constexpr uint64_t kRequestBytes = 8 * kMiB;

/// Nearby, a late answer mostly means a busy machine, which a second request would not help.
constexpr uint64_t kNearPatienceNs = 1'000'000'000;
constexpr uint64_t kFarPatienceNs = 100'000'000;
constexpr int kAveragedAnswers = 16;
constexpr double kLateFactor = 3;
/// So few requests do not queue behind one another.
constexpr size_t kFewInFlight = 4;
/// A shorter body says little about a connection's speed.
constexpr uint64_t kTimedBodyBytes = 256 * kKiB;

constexpr double kDuplicatesAtOnce = 8;
constexpr double kDuplicatesPerAnswer = 1.0 / 32;
constexpr double kDuplicatesPerNs = 2e-9;

void Blend(std::atomic<double>& average, double value) {
  const double before = average;
  average = before == 0 ? value : before + (value - before) / kAveragedAnswers;
}

}  // namespace

HttpTiming::HttpTiming(size_t cores, size_t most_connections)
    : least_depth_(std::max<size_t>(8, 2 * cores)),
      most_depth_(std::min(kMostDepth, most_connections)),
      duplicates_allowed_(kDuplicatesAtOnce) {}

void HttpTiming::Record(const Answer& answer) {
  const std::lock_guard lock(mutex_);
  if (latency_ == 0 || answer.latency < latency_) {
    latency_ = answer.latency;
  }
  Blend(usual_wait_, static_cast<double>(answer.wait));
  if (answer.among <= kFewInFlight) {
    Blend(unqueued_wait_, static_cast<double>(answer.wait));
  }
  if (answer.body_bytes >= kTimedBodyBytes) {
    Blend(usual_time_per_byte_,
          static_cast<double>(answer.body_time) / static_cast<double>(answer.body_bytes));
  }
  ++answers_;
  duplicates_allowed_ += kDuplicatesPerAnswer;
  duplicate_bytes_allowed_ = std::min(
      kDuplicatesAtOnce * kRequestBytes,
      duplicate_bytes_allowed_ + kDuplicatesPerAnswer * static_cast<double>(answer.body_bytes));
  answered_at_ = NowNanoseconds();
}

StorageCosts HttpTiming::costs() const {
  // In powers of two, so that plans do not change with every answer.
  const size_t for_latency = std::bit_ceil(latency_ / kLatencyPerRequestNs);
  const size_t depth = std::min(std::max(for_latency, least_depth_), most_depth_);
  return {.request_bytes = kRequestBytes,
          .gap_bytes = 256 * kKiB,
          .depth = depth,
          .read_ahead_bytes = std::max(least_depth_ * kRequestBytes, depth * kMiB),
          .cached = false,
          .round_trip_bytes = std::max<uint64_t>(latency_, kMiB)};  // at a byte a nanosecond
}

double HttpTiming::ExpectedWait() const {
  // The queue of a burst is gone when only its stragglers are left, and all work waits for them.
  const double unqueued = unqueued_wait_;
  return in_flight_ <= kFewInFlight && unqueued > 0 ? std::min<double>(unqueued, usual_wait_)
                                                    : usual_wait_.load();
}

uint64_t HttpTiming::patience() const {
  const bool far = latency_ >= kFarNs && answers_ >= kAveragedAnswers;
  return std::max(far ? kFarPatienceNs : kNearPatienceNs,
                  static_cast<uint64_t>(kLateFactor * ExpectedWait()));
}

bool HttpTiming::IsCrawling(uint64_t received, uint64_t time, uint64_t remaining) const {
  if (time < patience() || usual_time_per_byte_ == 0) {
    return false;
  }
  const auto rest = static_cast<double>(remaining);
  return rest * static_cast<double>(time) / static_cast<double>(received + 1) >
         kLateFactor * (ExpectedWait() + rest * usual_time_per_byte_);
}

bool HttpTiming::MayDuplicate(uint64_t now, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  now = std::max(now, allowed_at_);
  duplicates_allowed_ =
      std::min(kDuplicatesAtOnce,
               duplicates_allowed_ + static_cast<double>(now - allowed_at_) * kDuplicatesPerNs);
  allowed_at_ = now;
  // Where answers still come, but far later than distance explains, a late one is probably queued
  // on saturated storage, and every byte that is sent twice is lost to the rest.
  const bool queued = usual_wait_ > kLateFactor * static_cast<double>(latency_) &&
                      static_cast<double>(now) < static_cast<double>(answered_at_) +
                                                     kLateFactor * static_cast<double>(patience());
  if (duplicates_allowed_ < 1 ||
      (queued && static_cast<double>(bytes) > duplicate_bytes_allowed_)) {
    return false;
  }
  --duplicates_allowed_;
  duplicate_bytes_allowed_ = std::max(0.0, duplicate_bytes_allowed_ - static_cast<double>(bytes));
  return true;
}

}  // namespace pqfeed
