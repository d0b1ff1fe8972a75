#include "scan/estimate.h"

#include <algorithm>

#include "base/buffer_pool.h"
#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// DuckDB, which does not count its pages in the footer, fills them up to about this size.
constexpr uint64_t kLargestUsualPage = 104 * kMiB;
/// A loaded page's own members, and its chunk's table.
constexpr uint64_t kBytesPerPage = kKiB;

uint64_t Pooled(uint64_t bytes) { return BufferPool::ChargeFor(bytes) * 5 / 4; }

void AddChunk(const Chunk& chunk, const Column& column, uint64_t rows, ScanEstimate& total) {
  if (chunk.bytes == 0) {
    return;
  }
  const uint64_t dictionary = Share(chunk.dictionary_bytes, chunk.uncompressed_bytes, chunk.bytes);
  const uint64_t data = chunk.uncompressed_bytes - std::min(dictionary, chunk.uncompressed_bytes);
  const uint64_t pages = std::max<uint64_t>(chunk.data_pages, 1);
  // A page of indices is smaller than the PLAIN ones beside it, so the mean falls short.
  uint64_t page = std::min(data, data / pages * 3 / 2 + kMiB);
  if (chunk.data_pages == 0) {
    page = std::min(page, std::max(kLargestUsualPage, 2 * data / rows));
  }
  // Starts, masks and strings' positions.
  uint64_t chunk_tables = (column.nullable ? 6 * rows : 0) + data / 16;
  if (!column.is_fixed()) {
    chunk_tables +=
        12 * rows + (column.offset_levels() > 1 || chunk.delta_encoded ? 12 * chunk.entries : 0);
  }
  const uint64_t tables = std::min(chunk_tables, 2 * chunk_tables / pages);
  const uint64_t kept = Pooled(page) + tables + Pooled(dictionary) + dictionary / 4;
  // What is stored is held while it is decompressed, or put together from two reads.
  total.loading = std::max(total.loading, kept + Pooled(std::max(page, chunk.dictionary_bytes)));
  total.current_pages += kept + 2 * kBytesPerPage;
  total.large_fields += chunk.bytes > 256 * kKiB ? 1 : 0;
  const bool scalar = column.is_fixed() && column.shape.empty();
  // Scalars are kept expanded, in a buffer up to an eighth too large, and without their dictionary.
  total.everything += (pages + 1) * kBytesPerPage +
                      (scalar ? rows * column.row_bytes() / 8 * 9 + (column.nullable ? rows : 0)
                              : dictionary + data + chunk_tables);
}

}  // namespace

ScanEstimate EstimateScan(const Catalog& catalog) {
  ScanEstimate most;
  for (size_t group = 0; group < catalog.groups().size(); ++group) {
    ScanEstimate one;
    for (size_t field = 0; field < catalog.fields().size(); ++field) {
      AddChunk(catalog.chunk(group, field), catalog.fields()[field].column,
               catalog.groups()[group].rows, one);
    }
    if (one.loading > most.loading) {
      most.loading = one.loading;
      most.largest_group = group;
    }
    most.current_pages = std::max(most.current_pages, one.current_pages);
    most.large_fields = std::max(most.large_fields, one.large_fields);
    most.everything += one.everything;
  }
  return most;
}

}  // namespace pqfeed
