#pragma once

#include <deque>
#include <memory>

#include "base/buffer.h"
#include "base/memory_budget.h"
#include "base/units.h"
#include "catalog/handle_pool.h"
#include "format/bytes.h"
#include "io/store.h"

namespace pqfeed {

constexpr uint64_t kMaxFooterBytes = 256 * kMiB;

/// The end of a file, in memory that is charged to a budget.
struct FooterBytes {
  size_t file = 0;
  Reservation reservation;
  Buffer buffer;
  /// The footer, inside `buffer`.
  Bytes bytes;
};

/// One file's footer, outside any budget. Errors name the file.
FooterBytes ReadFooterBytes(File& file);

/// Thrown where a budget has no room for one footer.
class FooterTooLarge : public Error {
 public:
  FooterTooLarge(const std::string& message, uint64_t footer_bytes)
      : Error(ErrorKind::kMemory, message), bytes(footer_bytes) {}

  uint64_t bytes;
};

/// Fetches the footers of files [begin, end) of a pool in order, with as many reads in flight as
/// the store and a share of the budget allow. For one thread, which holds no handle of the pool.
/// Errors name the file.
class FooterReader {
 public:
  FooterReader(HandlePool& handles, size_t begin, size_t end, const StorageCosts& costs,
               std::shared_ptr<MemoryBudget> budget);

  bool done() const { return next_ == end_ && queue_.empty(); }
  FooterBytes Next();
  /// What footers in flight, or those that the caller holds, may take together.
  uint64_t MostBytesAhead() const;

 private:
  struct Fetch {
    FooterBytes footer;
    std::shared_ptr<File> file;
    /// Known once the trailer has arrived.
    uint64_t length = 0;
    /// Last, so that it ends before its file and its buffer do.
    std::unique_ptr<PendingRead> read;
  };

  void StartMore();
  void Measure(Fetch& fetch);
  void StartRest(Fetch& fetch);
  void Allocate(FooterBytes& footer, uint64_t bytes);

  HandlePool& handles_;
  size_t next_;
  const size_t end_;
  const StorageCosts costs_;
  const std::shared_ptr<MemoryBudget> budget_;
  uint64_t first_read_;
  std::deque<Fetch> queue_;
  uint64_t queued_bytes_ = 0;
  /// Entries at the front of the queue whose whole footer has been asked for.
  size_t started_ = 0;
};

}  // namespace pqfeed
