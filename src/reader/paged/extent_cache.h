#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "base/load_once_cache.h"
#include "dataset/dataset.h"
#include "reader/plan.h"

namespace pqfeed {

/// Where bytes are read to: scratch memory that is decoded next, or their place in a batch.
enum class Target { kScratch, kBatch };

/// Serves reads in file order from large requests, where small ones are slow: on S3 and with
/// O_DIRECT. Each file is cut into fixed extents, so whichever worker fetches one, every byte is
/// fetched once, and finding a page header costs no request. Thread-safe.
class ExtentCache {
 public:
  /// It can be held, and so kept from eviction, before anyone has fetched it.
  struct Extent {
    ByteRange range;
    std::mutex fetch_mutex;
    std::atomic<bool> fetched = false;
    BufferPool::Lease memory;
    std::atomic<uint64_t> bytes_served = 0;
    std::atomic<bool> end_served = false;

    uint64_t cost() const { return range.size(); }
    /// Whether reading in file order is likely to be done with it.
    bool Spent() const { return end_served && bytes_served >= range.size() / 8 * 7; }
  };
  using Pins = std::vector<std::shared_ptr<Extent>>;

  ExtentCache(const Dataset& dataset, BufferPool& pool);

  bool enabled() const { return request_bytes_ > 0; }
  uint64_t request_bytes() const { return request_bytes_; }
  void SetCapacity(uint64_t bytes) { capacity_ = bytes; }

  /// The range must lie inside a chosen chunk.
  void Read(File& file, size_t file_index, uint64_t offset, std::span<std::byte> out,
            Target target);

  /// Holds the extents in and around `ranges`, and fetches those that begin in one. Neighbouring
  /// slices name neighbouring ranges, so workers fetch side by side before any of them has to know
  /// where its pages are.
  Pins Prefetch(File& file, size_t file_index, std::span<const ByteRange> ranges);

  bool EvictOne() { return extents_.EvictOne(); }
  void Clear() { extents_.Trim(0); }

 private:
  struct FilePlan {
    std::vector<ByteRange> ranges;

    uint64_t cost() const { return ranges.size() * sizeof(ByteRange); }
    /// The first extent that ends after `offset`.
    size_t At(uint64_t offset) const;
  };

  std::shared_ptr<FilePlan> PlanOf(size_t file_index);
  std::shared_ptr<Extent> Hold(size_t file_index, const FilePlan& plan, size_t index);
  /// Needs the extent's `fetch_mutex`.
  void Fetch(File& file, Extent& extent);

  const Dataset& dataset_;
  BufferPool& pool_;
  const uint64_t request_bytes_;
  const uint64_t alignment_;
  std::atomic<uint64_t> capacity_ = 0;
  LoadOnceCache<FilePlan> plans_;
  LoadOnceCache<Extent> extents_;
};

}  // namespace pqfeed
