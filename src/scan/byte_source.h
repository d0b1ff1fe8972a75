#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "scan/byte_cache.h"
#include "scan/scan_state.h"

namespace pqfeed {

/// How one task gets bytes, from one file at a time: from reads that are under way, from a mapping,
/// or by a read of its own. For one thread.
class ByteSource {
 public:
  explicit ByteSource(ScanState& scan) : scan_(scan), costs_(scan.Costs()) {}

  const StorageCosts& costs() const { return costs_; }
  BufferPool& pool() const { return scan_.pool; }
  /// The file that later calls are about.
  void Use(size_t file);
  File& file();

  /// Whether View could do without a slow read that nobody has planned.
  bool Has(ByteRange range);
  /// Whether it could also do without starting a planned one.
  bool IsUnderWay(ByteRange range);
  /// Bytes for reading now. They are at hand until Forget.
  SharedBytes View(ByteRange range);
  /// The same, for bytes that will not be asked for again.
  SharedBytes ViewOnce(ByteRange range);
  /// Bytes that may be kept for long, and so hold nothing else in memory.
  SharedBytes ViewToKeep(ByteRange range);
  /// All that is at hand from `offset` on, which may be nothing.
  SharedBytes AtHand(uint64_t offset) const;
  void Forget() { at_hand_.clear(); }
  /// Into a batch.
  void Copy(uint64_t offset, std::span<std::byte> out);

  /// Starts to read these ranges, as long as `held` stays below `most_bytes`.
  void Start(std::vector<ByteRange> ranges, uint64_t most_bytes, ByteCache::Blocks& held,
             uint64_t& held_bytes);

 private:
  struct Viewed {
    uint64_t offset = 0;
    SharedBytes bytes;
  };

  /// The blocks that hold all of a range. Empty if they leave a gap.
  ByteCache::Blocks Holding(ByteCache& cache, ByteRange range) const;
  /// The same, but new ones fill the gaps, and all are started.
  ByteCache::Blocks Fetch(ByteRange range);
  /// The range lies in blocks of which one has not been started.
  bool IsOnlyPlanned(ByteRange range) const;
  void AwaitPrefetch(ByteRange range);
  std::optional<SharedBytes> Map(ByteRange range);
  SharedBytes Load(ByteRange range);

  ScanState& scan_;
  const StorageCosts costs_;
  size_t index_ = 0;
  std::shared_ptr<File> file_;
  std::optional<bool> may_map_;
  std::vector<Viewed> at_hand_;
};

}  // namespace pqfeed
