#include "plan/estimate.h"

#include <algorithm>

#include "base/checked.h"
#include "base/units.h"

namespace pqfeed {
namespace {

/// DuckDB, which does not count its pages in the footer, fills them up to about this size.
constexpr uint64_t kLargestUsualPage = 104 * kMiB;
/// A loaded page's own members, and its chunk's table.
constexpr uint64_t kBytesPerPage = kKiB;

/// A buffer from the pool may be this much too large.
uint64_t Pooled(uint64_t bytes) { return bytes + bytes * 3 / 8; }

void AddChunk(const Chunk& chunk, const Column& column, uint64_t rows, uint64_t seen_page,
              MemoryEstimate& total) {
  if (chunk.bytes == 0) {
    return;
  }
  const uint64_t dictionary = Share(chunk.dictionary_bytes, chunk.uncompressed_bytes, chunk.bytes);
  const uint64_t data = chunk.uncompressed_bytes - std::min(dictionary, chunk.uncompressed_bytes);
  const bool seen = chunk.data_pages == 0 && seen_page > 0;
  const uint64_t pages = std::max<uint64_t>(seen ? data / seen_page : chunk.data_pages, 1);
  // A page of indices is smaller than the PLAIN ones beside it, so the mean falls short.
  uint64_t page = std::min(data, data / pages * 3 / 2 + kMiB);
  if (chunk.data_pages == 0) {
    page = std::min(page, std::max(kLargestUsualPage, 2 * data / rows));
  }
  const uint64_t tables =
      PageTableBytes(chunk, column, rows, std::min(chunk.entries, 2 * chunk.entries / pages), page);
  const uint64_t kept = Pooled(page) + tables + Pooled(dictionary) + dictionary / 4;
  // What is stored is held while it is decompressed, or put together from two reads.
  const uint64_t stored = std::max(std::min(page, chunk.bytes), chunk.dictionary_bytes);
  total.stored_page = std::max(total.stored_page, stored);
  total.loading = std::max(total.loading, kept + Pooled(stored));
  total.current_pages += kept + 2 * kBytesPerPage;
  total.large_fields += chunk.bytes > 256 * kKiB ? 1 : 0;
  total.everything += (pages + 1) * kBytesPerPage + chunk.uncompressed_bytes / 16 * 17 +
                      PageTableBytes(chunk, column, rows, chunk.entries, data);
}

uint64_t PointingBytes(const Chunk& chunk, const Column& column, uint64_t rows) {
  if (column.is_fixed()) {
    return rows * column.row_bytes();
  }
  const uint64_t inner_offsets = column.ragged_depth > 1 ? chunk.entries * sizeof(int64_t) / 2 : 0;
  if (column.is_bytes()) {
    return inner_offsets + std::max(chunk.entries, rows) * sizeof(uint64_t) +
           chunk.uncompressed_bytes;
  }
  return inner_offsets +
         std::max(chunk.entries * ByteWidth(column.dtype), chunk.decoded_text_bytes);
}

}  // namespace

uint64_t PageTableBytes(const Chunk& chunk, const Column& column, uint64_t rows, uint64_t entries,
                        uint64_t page_bytes) {
  // Starts, masks and strings' positions.
  const uint64_t page_rows =
      Share(rows, std::min(entries, chunk.entries), std::max<uint64_t>(chunk.entries, 1));
  uint64_t bytes = (column.nullable ? 6 * page_rows : 0) + page_bytes / 16;
  if (!column.is_fixed()) {
    bytes +=
        12 * page_rows + (column.offset_levels() > 1 || chunk.delta_encoded ? 12 * entries : 0);
  }
  return bytes;
}

MemoryEstimate EstimateMemory(const Contents& contents, std::span<const uint64_t> seen_pages) {
  MemoryEstimate most;
  uint64_t stored_rows = 0;
  const std::span<const Field> fields = contents.fields();
  for (size_t group = 0; group < contents.groups().size(); ++group) {
    const uint64_t rows = contents.groups()[group].rows;
    MemoryEstimate one;
    for (size_t field = 0; field < fields.size(); ++field) {
      const Chunk chunk = contents.chunk(group, field);
      AddChunk(chunk, fields[field].column, rows, seen_pages.empty() ? 0 : seen_pages[field], one);
      most.pointing_sample_bytes += PointingBytes(chunk, fields[field].column, rows);
    }
    if (one.loading > most.loading) {
      most.loading = one.loading;
      most.largest_group = group;
    }
    most.stored_page = std::max(most.stored_page, one.stored_page);
    most.current_pages = std::max(most.current_pages, one.current_pages);
    most.large_fields = std::max(most.large_fields, one.large_fields);
    most.everything += one.everything;
    stored_rows += rows;
  }
  most.pointing_sample_bytes =
      CeilDiv(most.pointing_sample_bytes, std::max<uint64_t>(stored_rows, 1));
  return most;
}

}  // namespace pqfeed
