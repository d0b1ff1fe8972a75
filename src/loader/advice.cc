#include "loader/advice.h"

#include <algorithm>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

constexpr double kMostDecodedPerDelivered = 10;
constexpr uint64_t kFewBlocksPerWindow = 3;

/// The most bytes decoded for each byte delivered, when samples are read in a random order.
double DecodedPerDelivered(const Reader& reader, const Order& order) {
  const DatasetInfo& dataset = reader.dataset();
  const bool rows_are_read_alone = dataset.dictionary_bytes == 0 &&
                                   dataset.codecs == std::vector<std::string>{"none"} &&
                                   std::ranges::all_of(dataset.columns, &Column::is_fixed);
  if (rows_are_read_alone || order.rows() == 0 || dataset.stored_bytes == 0) {
    return 1;
  }
  const auto real = [](uint64_t number) { return static_cast<double>(number); };
  // A row needs its dictionary too, which may hold all of its group's values.
  const double page_rows = real(dataset.rows) *
                           real(dataset.page_bytes + dataset.dictionary_bytes) /
                           real(dataset.stored_bytes);
  const double rows_touched = std::min(real(dataset.rows), real(order.rows()) * page_rows);
  const uint64_t limit = reader.stats().memory_limit_bytes;
  const uint64_t spare = limit - std::min(limit, reader.MemoryNeeded({.batches = 0}));
  // A part that fits is little help: large batches pass through the pages in turn, and so evict
  // each just before it is wanted.
  if (real(reader.MemoryToKeepDecoded()) * rows_touched <= real(spare) * real(dataset.rows)) {
    return 1;
  }
  // The samples of one batch share the pages that they need.
  return std::min(page_rows, rows_touched / real(order.batch_rows()));
}

}  // namespace

std::vector<std::string> AdviceOn(const Reader& reader, const Order& order,
                                  const LoaderOptions& options) {
  std::vector<std::string> advice;
  if (options.shuffle == Shuffle::kSamples && DeliversSamples(reader.kind())) {
    if (const double ratio = DecodedPerDelivered(reader, order); ratio > kMostDecodedPerDelivered) {
      advice.push_back(Cat(
          "shuffling single samples will decode up to ", static_cast<uint64_t>(ratio),
          " times the data that it delivers, because a page holds many rows and the dataset "
          "does not fit the memory budget; the \"blocks\" shuffle decodes each page about once"));
    }
  }
  if (options.shuffle != Shuffle::kBlocks) {
    return advice;
  }
  const BlockSizes& sizes = order.block_sizes();
  const uint64_t block_rows = std::min(sizes.block_rows, reader.dataset().max_group_rows);
  if (sizes.window_rows < order.rows() / options.world_size &&
      sizes.window_rows < kFewBlocksPerWindow * block_rows) {
    advice.push_back(Cat("a shuffle window of ", FormatBytes(options.window_bytes),
                         " mixes rows from only two or three places in this dataset, and may read "
                         "pages more than once; use a larger window, or rewrite the files with "
                         "smaller row groups"));
  }
  return advice;
}

}  // namespace pqfeed
