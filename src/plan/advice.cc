#include "plan/advice.h"

#include <algorithm>

#include "base/fail.h"
#include "base/units.h"

namespace pqfeed {

std::vector<std::string> AdviceOn(const Order& order, double amplification) {
  constexpr double kMostAmplification = 10;
  constexpr uint64_t kFewBlocksPerWindow = 3;
  const LoaderOptions& options = order.options();
  std::vector<std::string> advice;
  if (options.shuffle == Shuffle::kSamples && amplification > kMostAmplification) {
    advice.push_back(
        Cat("shuffling single samples will decode about ", static_cast<uint64_t>(amplification),
            " times the data that it delivers, because a page holds many rows and the dataset "
            "does not fit the memory budget; the \"blocks\" shuffle decodes each page about once"));
  }
  if (options.shuffle != Shuffle::kBlocks) {
    return advice;
  }
  const BlockSizes& sizes = order.block_sizes();
  const uint64_t block_rows = std::min(sizes.block_rows, order.dataset().max_group_rows);
  if (sizes.window_rows < order.rows() / options.world_size &&
      sizes.window_rows < kFewBlocksPerWindow * block_rows) {
    advice.push_back(Cat("a shuffle buffer of ", FormatBytes(options.window_bytes),
                         " mixes rows from only two or three places in this dataset, and may read "
                         "pages more than once; use a larger `window`, or rewrite the files with "
                         "smaller row groups"));
  }
  return advice;
}

}  // namespace pqfeed
