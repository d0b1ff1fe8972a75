#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/buffer_pool.h"
#include "base/units.h"
#include "catalog/catalog.h"
#include "plan/requests.h"
#include "plan/runs.h"
#include "plan/scans.h"

namespace pqfeed {

/// Buffers are page-aligned only from this size up.
constexpr uint64_t kSmallestAlignedBuffer = 64 * kKiB;

/// The run's share of its group's chunks, as if those lay end to end.
std::vector<ByteRange> ShareOfChunks(const Catalog& catalog, const RowRun& run);

/// Keeps requests in flight ahead of one sequential consumer of the `raw` reader. Thread-safe.
/// Where the system caches what is read, they fill its cache; elsewhere their bytes are dropped.
class RawStream {
 public:
  RawStream(Catalog& catalog, BufferPool& pool, NextIds next);

  /// As ReadAhead::Advance. The consumer may be at work on `batch_rows` further samples, and
  /// requests of `ahead_bytes` are kept started.
  void Advance(uint64_t samples, uint64_t batch_rows, uint64_t ahead_bytes);
  /// Waits for the bytes of the first of these samples, and returns how many that is: none if the
  /// first is not among those announced.
  uint64_t Await(IdRange ids);

 private:
  struct Request {
    size_t file = 0;
    ByteRange range;
    /// The samples that need it.
    IdRange ids;
    bool started = false;
    /// It counts towards the bytes ahead.
    bool counted = false;
    SharedMemory buffer;
    std::shared_ptr<PendingRead> read;
  };
  /// Consecutive samples of one file, whose requests were planned together.
  struct Segment {
    IdRange ids;
    /// How many samples the stretches hold up to its end.
    uint64_t end_sample = 0;
    uint64_t unclaimed = 0;
    std::vector<std::shared_ptr<Request>> requests;
  };

  // These need mutex_.
  bool PlanSegment();
  void Start(Request& request);
  void StartAhead();
  void Uncount(Request& request);

  Catalog& catalog_;
  BufferPool& pool_;
  const StorageCosts costs_;
  const NextIds next_;

  std::mutex mutex_;
  /// The last first.
  std::vector<IdRange> stretches_;
  /// What is left of the one being planned.
  IdRange stretch_;
  uint64_t planned_samples_ = 0;
  std::deque<Segment> segments_;
  std::deque<std::shared_ptr<Request>> queued_;
  uint64_t queued_bytes_ = 0;
  uint64_t started_bytes_ = 0;
  uint64_t ahead_bytes_ = 0;
};

}  // namespace pqfeed
