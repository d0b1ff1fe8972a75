#pragma once

#include <cstdint>
#include <vector>

#include "plan/samples.h"
#include "plan/turns.h"
#include "pqfeed/loader.h"

namespace pqfeed {

/// Beside a block for each row group. It bounds the memory of the order.
constexpr uint64_t kMostBlocks = uint64_t{1} << 20;

/// The block shuffle's sizes. They depend on nothing that differs between ranks or machines.
struct BlockSizes {
  /// A whole number of batches.
  uint64_t window_rows = 0;
  uint64_t block_rows = 0;
  /// The processes that each mix their own part of a rank's samples.
  Turns parts;
};

/// For a loader that takes `samples` of the dataset's rows, with options that have been through
/// WithDefaults. Throws kUsage if the window is 0.
BlockSizes ChooseBlockSizes(const DatasetInfo& dataset, uint64_t samples,
                            const LoaderOptions& options);

/// Whether ChooseBlockSizes could have given these, with some window and some columns.
bool ArePossible(const BlockSizes& sizes, uint64_t samples, uint64_t batch_size);

/// Ranges of positions in `samples`, which must ascend: each row group, cut evenly where it has
/// more than `block_rows`.
std::vector<IdRange> CutIntoBlocks(const DatasetInfo& dataset, const Samples& samples,
                                   uint64_t block_rows);

}  // namespace pqfeed
