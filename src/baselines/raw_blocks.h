#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "catalog/catalog.h"
#include "plan/runs.h"

namespace pqfeed {

/// Lets `raw` fetch short rows at random as a reader with room for the dataset would: a block of
/// neighbours at a time, and not again until it has given as many rows as it has. Thread-safe.
class RawBlocks {
 public:
  using Fetcher = std::function<void(std::span<const RowRun>)>;

  RawBlocks(const Catalog& catalog, uint64_t block_bytes);

  /// False where rows are too long to share a block.
  bool has_neighbours() const { return block_rows_ > 1; }
  /// Returns once the blocks of these runs have been fetched, by `fetch` or by an earlier call.
  void Fetch(std::span<const RowRun> runs, const Fetcher& fetch);
  void Forget();

 private:
  /// Returns the blocks that the runs lack, which then count as fetched. Needs mutex_.
  std::vector<RowRun> Claim(std::span<const RowRun> runs);

  const Catalog& catalog_;
  const uint64_t block_rows_;

  std::mutex mutex_;
  std::condition_variable call_ended_;
  /// By row group and block: the rows that it has yet to give.
  std::vector<std::vector<uint32_t>> rows_left_;
  /// Calls are numbered, and these are still fetching.
  std::set<uint64_t> fetching_;
  uint64_t calls_ = 0;
  uint64_t failures_ = 0;
};

}  // namespace pqfeed
