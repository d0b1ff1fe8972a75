#include "plan/block_sizes.h"

#include <algorithm>

#include "base/checked.h"
#include "plan/row_layout.h"

namespace pqfeed {
namespace {

constexpr uint64_t kMostWindowRows = uint64_t{1} << 31;
constexpr uint64_t kMostParts = 1024;
/// More would not mix noticeably better, and would make the reads smaller.
constexpr uint64_t kWantedBlocksPerWindow = 256;
/// With fewer there would be no mixing, so these are had whatever they cost in reads.
constexpr uint64_t kFewestBlocksPerWindow = 2;
/// A cut inside a row group has a page and the dictionary of each column read twice. Blocks are
/// kept this many times as large as that.
constexpr uint64_t kBlockBytesPerByteReadTwice = 8;

}  // namespace

BlockSizes ChooseBlockSizes(const DatasetInfo& dataset, uint64_t samples,
                            const LoaderOptions& options) {
  if (options.window_bytes == 0) {
    Fail(ErrorKind::kUsage, "the block shuffle needs a window of more than 0 bytes");
  }
  const uint64_t fitting =
      std::min(options.window_bytes / WindowRowBytes(dataset), kMostWindowRows);
  const uint64_t window_rows =
      std::max<uint64_t>(RoundDown(fitting, options.batch_size), options.batch_size);

  const uint64_t stored_bytes = std::max<uint64_t>(dataset.stored_bytes, 1);
  const uint64_t cut_bytes = dataset.page_bytes + dataset.dictionary_bytes;
  const uint64_t economical =
      Share(samples, std::min(kBlockBytesPerByteReadTwice * cut_bytes, stored_bytes), stored_bytes);
  const Turns parts = options.stride > 1 && options.stride <= kMostParts
                          ? Turns{options.stride, options.turn_steps}
                          : Turns{};
  // Rows are mixed within a process, so one whose share is less than a window needs small blocks.
  const uint64_t mixed =
      std::min(window_rows, CeilDiv(samples, options.world_size * parts.processes));
  // A dropped tail is the end of a block. With one block it would be the same in every epoch.
  const bool drops_tail = options.drop_last == true && samples % options.batch_size != 0;
  const bool mixes_all = mixed >= samples && !drops_tail;
  const uint64_t wanted = std::max(mixed / kWantedBlocksPerWindow, economical);
  const uint64_t block_rows =
      mixes_all ? samples : std::min(wanted, mixed / kFewestBlocksPerWindow);
  return {window_rows, std::max({block_rows, CeilDiv(samples, kMostBlocks), uint64_t{1}}), parts};
}

bool ArePossible(const BlockSizes& sizes, uint64_t samples, uint64_t batch_size) {
  return sizes.window_rows >= batch_size && sizes.window_rows <= kMostWindowRows &&
         sizes.block_rows >= std::max<uint64_t>(CeilDiv(samples, kMostBlocks), 1);
}

std::vector<IdRange> CutIntoBlocks(const DatasetInfo& dataset, const Samples& samples,
                                   uint64_t block_rows) {
  std::vector<IdRange> blocks;
  uint64_t begin = 0;
  for (const uint64_t group_end : dataset.group_ends) {
    const uint64_t rows = samples.CountBelow(group_end) - begin;
    const uint64_t parts = CeilDiv(rows, block_rows);
    for (uint64_t part = 0; part < parts; ++part) {
      blocks.push_back({begin + Share(rows, part, parts), begin + Share(rows, part + 1, parts)});
    }
    begin += rows;
  }
  if (begin != samples.size()) {
    Fail(ErrorKind::kUnsupported,
         "the block shuffle needs DatasetInfo::group_ends, which this reader does not give");
  }
  return blocks;
}

}  // namespace pqfeed
