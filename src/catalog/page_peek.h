#pragma once

#include <array>
#include <memory>
#include <optional>

#include "base/memory_budget.h"
#include "catalog/records.h"
#include "format/page_reader.h"
#include "io/store.h"

namespace pqfeed {

/// Takes the page reader through a chunk's pages while a dataset is opened, with reads that block.
/// For one thread. What it returns lasts until the next call. Throws kCorrupt, and
/// OpeningNeedsMemory.
class PagePeek final : private PageBytes {
 public:
  struct Levels {
    LevelRuns repetitions;
    LevelRuns definitions;
    /// Where the values start in the body.
    uint64_t end = 0;
  };

  /// It reads at least `least_read` bytes at a time.
  PagePeek(File& file, const Chunk& chunk, uint64_t least_read,
           std::shared_ptr<MemoryBudget> budget);

  /// Moves to the next page. False after the chunk's last entry.
  bool Next();
  const PageHeader& header() const { return header_; }
  /// The first `size` bytes of the uncompressed body.
  Bytes Body(uint64_t size) { return page_->Body(size)->first(size); }
  Levels ReadLevels(const Nesting& nesting);
  /// For memory that its caller takes for this page.
  void Charge(uint64_t bytes) { Reserve(callers_, callers_.bytes() + bytes); }

 private:
  bool Have(ByteRange /*range*/) override { return true; }
  SharedBytes View(ByteRange range) override;
  Bytes AtHand(uint64_t offset) override;
  SharedMemory Allocate(size_t size) override;
  void Reserve(Reservation& reservation, uint64_t bytes) const;

  File& file_;
  const Chunk chunk_;
  const uint64_t least_read_;
  const std::shared_ptr<MemoryBudget> budget_;
  PageHeader header_;
  uint64_t page_offset_;
  uint64_t entries_ = 0;
  SharedBytes stored_;
  uint64_t stored_offset_ = 0;
  std::optional<PageStartReader> page_;
  std::array<std::vector<std::byte>, 2> converted_;
  Reservation callers_;
};

}  // namespace pqfeed
