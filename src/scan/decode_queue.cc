#include "scan/decode_queue.h"

#include "base/units.h"
#include "scan/chunk_reader.h"

namespace pqfeed {

void DecodeQueue::Add(size_t group, uint64_t position, const std::shared_ptr<GroupTables>& tables) {
  // Less is not worth waking a thread for.
  constexpr uint64_t kSmallestItem = 64 * kKiB;
  const uint64_t largest = scan_.limits().decoded_ahead / 2;
  const std::lock_guard lock(mutex_);
  for (size_t field = 0; largest > 0 && field < scan_.catalog.fields().size(); ++field) {
    const Chunk chunk = scan_.catalog.chunk(group, field);
    if (chunk.compressed() && chunk.uncompressed_bytes >= kSmallestItem &&
        chunk.uncompressed_bytes <= largest) {
      waiting_.push_back({group, field, position, chunk.uncompressed_bytes, tables});
    }
  }
}

void DecodeQueue::Advance(uint64_t position) {
  const ScanState::Limits limits = scan_.limits();
  const std::lock_guard lock(mutex_);
  room_ = limits.decoded_ahead;
  for (; !held_.empty() && held_.front().end_position <= position; held_.pop_front()) {
    held_bytes_ -= held_.front().bytes;
  }
  // The batches under way reach these first.
  while (!waiting_.empty() && waiting_.front().position < position + limits.batch_rows) {
    waiting_.pop_front();
  }
  has_work_ = NextFits();
}

void DecodeQueue::Work() {
  const WorkGate::Pass pass(gate_, WorkGate::Mode::kShared);
  std::unique_lock lock(mutex_);
  if (!NextFits()) {
    return;
  }
  const Item item = std::move(waiting_.front());
  waiting_.pop_front();
  const RowRun all{item.group, 0, scan_.catalog.groups()[item.group].rows};
  held_.push_back({item.position + scan_.catalog.groups()[item.group].live_rows, item.bytes});
  held_bytes_ += item.bytes;
  has_work_ = NextFits();
  lock.unlock();

  const ScanState::Limits limits = scan_.limits();
  ByteSource source(scan_);
  const ChunkReader::Context context{scan_, limits, source, Access::kSequential};
  ChunkReader(context, *item.tables, item.field, {&all, 1}).DecodeAhead();
}

}  // namespace pqfeed
