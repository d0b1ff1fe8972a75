#include "baselines/raw_blocks.h"

#include <algorithm>

#include "base/cancel.h"
#include "base/checked.h"
#include "io/meter.h"

namespace pqfeed {

RawBlocks::RawBlocks(const Catalog& catalog, uint64_t block_bytes)
    : catalog_(catalog),
      block_rows_(std::clamp<uint64_t>(
          Share(block_bytes, catalog.info().rows, catalog.info().stored_bytes + 1), 1,
          UINT32_MAX)) {}

std::vector<RowRun> RawBlocks::Claim(std::span<const RowRun> runs) {
  rows_left_.resize(catalog_.groups().size());
  std::vector<RowRun> claimed;
  for (const RowRun& run : runs) {
    const uint64_t group_rows = catalog_.groups()[run.group].rows;
    std::vector<uint32_t>& blocks = rows_left_[run.group];
    blocks.resize(CeilDiv(group_rows, block_rows_));
    for (uint64_t row = run.first; row < run.end(); ++row) {
      uint32_t& left = blocks[row / block_rows_];
      if (left == 0) {
        const uint64_t first = RoundDown(row, block_rows_);
        left = static_cast<uint32_t>(std::min(block_rows_, group_rows - first));
        claimed.push_back({run.group, first, left});
      }
      --left;
    }
  }
  return claimed;
}

void RawBlocks::Fetch(std::span<const RowRun> runs, const Fetcher& fetch) {
  std::unique_lock lock(mutex_);
  // Another call may have failed to fetch a block that this one counted on.
  for (std::optional<uint64_t> failures; failures != failures_;) {
    failures = failures_;
    const uint64_t call = calls_++;
    if (const std::vector<RowRun> claimed = Claim(runs); !claimed.empty()) {
      fetching_.insert(call);
      lock.unlock();
      std::exception_ptr failure;
      try {
        fetch(claimed);
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      fetching_.erase(call);
      call_ended_.notify_all();
      if (failure) {
        ++failures_;
        rows_left_.clear();
        std::rethrow_exception(failure);
      }
    }
    while (!fetching_.empty() && *fetching_.begin() < call) {
      const ThreadStorageWait waiting;
      WaitOrCancel(call_ended_, lock);
    }
  }
}

void RawBlocks::Forget() {
  const std::lock_guard lock(mutex_);
  rows_left_.clear();
}

}  // namespace pqfeed
