#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pqfeed/reader.h"

namespace pqfeed {

/// How one column is stored, and what `paged` does with it, from the row groups sampled.
struct ColumnLayout {
  std::string name;
  /// Why the column cannot be delivered. If set, nothing below is.
  std::string refusal;
  Column column;
  std::string codec;
  uint64_t rows = 0;
  uint64_t stored_bytes = 0;
  uint64_t dictionary_bytes = 0;
  uint64_t data_pages = 0;
  uint64_t largest_page_bytes = 0;
  /// Data pages by encoding ("PLAIN", "RLE_DICTIONARY").
  std::map<std::string, uint64_t> encodings;
  bool page_index = false;
  bool checksums = false;
  bool rows_span_pages = false;
  /// Rows by decoding, then by reason, named as in ReaderStats::routes.
  std::map<std::string, std::map<std::string, uint64_t>> routes;
  /// Bytes read for one row at random when no cache helps, on average.
  double shuffled_bytes_per_row = 0;
};

struct DatasetLayout {
  /// Of the columns that can be delivered.
  DatasetInfo info;
  std::vector<ColumnLayout> columns;
  uint64_t groups_sampled = 0;
  /// The budget that a reader with these options would have.
  uint64_t memory_bytes = 0;
  /// What `paged` would take to keep all of the dataset decoded for a shuffle.
  uint64_t decoded_bytes = 0;
};

/// Reads every footer, and the pages of up to `max_groups` row groups spread over the dataset.
/// A column that a reader would refuse is described, not thrown.
DatasetLayout DescribeLayout(const std::string& path, const ReaderOptions& options,
                             size_t max_groups);

}  // namespace pqfeed
