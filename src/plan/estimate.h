#pragma once

#include <cstdint>
#include <span>

#include "catalog/contents.h"

namespace pqfeed {

/// What reading takes in memory, from the footers, in the row group that takes most.
struct MemoryEstimate {
  /// One task's page and dictionary, while they are loaded.
  uint64_t loading = 0;
  /// The largest page as it is stored.
  uint64_t stored_page = 0;
  /// A page and the dictionary of every field.
  uint64_t current_pages = 0;
  /// Fields whose chunks take more than a small request.
  size_t large_fields = 0;
  size_t largest_group = 0;
  /// All pages and dictionaries of the dataset.
  uint64_t everything = 0;
  /// What an average row takes in a window, which points at strings: see BatchFormat.
  uint64_t pointing_sample_bytes = 0;
};

/// Where footers do not count their pages, the estimate allows for the largest that writers make.
/// `seen_pages` then has, by field, the largest page that headers have shown, or 0. It may be
/// empty.
MemoryEstimate EstimateMemory(const Contents& contents, std::span<const uint64_t> seen_pages = {});

/// What the tables of a page with so many entries take at the most, as a rule.
uint64_t PageTableBytes(const Chunk& chunk, const Column& column, uint64_t rows, uint64_t entries,
                        uint64_t page_bytes);

}  // namespace pqfeed
