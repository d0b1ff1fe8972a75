// Turns columns into records and back, a tile of rows at a time so that the records stay in the
// processor's first cache.

#include "decode/records.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "base/units.h"
#include "batch/transpose.h"
#include "batch/with_width.h"

namespace pqfeed {
namespace {

constexpr size_t kTileRows = 64;
constexpr size_t kCacheLineBytes = 64;
static_assert(RowLayout::kVectorBytes == kSquareBytes);

/// For a width that is known only at run time, where a call costs more than the copy.
template <typename Width>
[[gnu::always_inline]] inline void CopyField(std::byte* to, const std::byte* from, Width width) {
  if (kIsConstant<Width> || width < kSquareBytes) {
    std::memcpy(to, from, width);
    return;
  }
  for (size_t done = 0; done + kSquareBytes < width; done += kSquareBytes) {
    std::memcpy(to + done, from + done, kSquareBytes);
  }
  std::memcpy(to + width - kSquareBytes, from + width - kSquareBytes, kSquareBytes);
}

/// `out` is the group's place in the tile's first record. A vector that the group does not fill
/// overwrites the fields after it, which are packed later.
template <typename Width>
void PackGroup(std::span<const std::byte* const> columns, Width width, size_t first_row,
               size_t rows, std::byte* out, size_t record_bytes) {
  size_t done = 0;
  if constexpr (kIsConstant<Width>) {
    constexpr size_t kWidth = Width::value;
    constexpr size_t kLanes = kSquareBytes / kWidth;
    if (columns.size() > 1) {
      std::array<const std::byte*, kLanes> from{};
      for (size_t i = 0; i < kLanes; ++i) {
        from[i] = columns[std::min(i, columns.size() - 1)] + first_row * kWidth;
      }
      for (; done + kLanes <= rows; done += kLanes) {
        TransposeSquare<kWidth>([&](size_t i) { return from[i] + done * kWidth; },
                                [&](size_t i) { return out + (done + i) * record_bytes; }, kLanes);
      }
    }
  }
  for (const std::byte* column : columns) {
    for (size_t row = done; row < rows; ++row) {
      CopyField(out + row * record_bytes, column + (first_row + row) * width, width);
    }
    out += width;
  }
}

template <typename Width>
void UnpackGroup(std::span<const std::byte* const> records, size_t offset, Width width,
                 std::span<std::byte* const> columns, size_t first_row) {
  size_t done = 0;
  if constexpr (kIsConstant<Width>) {
    constexpr size_t kWidth = Width::value;
    constexpr size_t kLanes = kSquareBytes / kWidth;
    if (columns.size() > 1) {
      std::array<std::byte*, kLanes> to{};
      for (size_t i = 0; i < kLanes; ++i) {
        to[i] = columns[std::min(i, columns.size() - 1)] + first_row * kWidth;
      }
      for (; done + kLanes <= records.size(); done += kLanes) {
        TransposeSquare<kWidth>([&](size_t i) { return records[done + i] + offset; },
                                [&](size_t i) { return to[i] + done * kWidth; },
                                kLanes == 2 ? kLanes : columns.size());
      }
    }
  }
  for (std::byte* column : columns) {
    for (size_t row = done; row < records.size(); ++row) {
      CopyField(column + (first_row + row) * width, records[row] + offset, width);
    }
    offset += width;
  }
}

void PrefetchRecord(const std::byte* record, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += kCacheLineBytes) {
    __builtin_prefetch(record + offset, 0, 2);
  }
  __builtin_prefetch(record + bytes - 1, 0, 2);
}

}  // namespace

void PackRecords(const RowLayout& layout, std::span<const std::byte* const> columns, size_t rows,
                 std::byte* records) {
  const size_t record_bytes = layout.record_bytes;
  // From this size on, the copy goes past the cache.
  const size_t tile_rows = RoundUp(CeilDiv(16 * kKiB, record_bytes), kTileRows);
  std::vector<std::byte> tile(std::min(tile_rows, rows) * record_bytes);
  for (size_t first = 0; first < rows; first += tile_rows) {
    const size_t count = std::min(tile_rows, rows - first);
    for (const RowLayout::Group& group : layout.groups) {
      const RowLayout::Field& field = layout.fields[group.first];
      WithWidth(field.bytes, [&](auto width) {
        PackGroup(columns.subspan(group.first, group.count), width, first, count,
                  tile.data() + field.offset, record_bytes);
      });
    }
    CopyToBatch(std::span(tile).first(count * record_bytes), records + first * record_bytes);
  }
}

void UnpackRecords(const RowLayout& layout, const std::byte* records,
                   std::span<const uint32_t> picks, std::span<std::byte* const> columns) {
  const size_t record_bytes = layout.record_bytes;
  const size_t prefetches_per_group = CeilDiv(kTileRows, layout.groups.size());
  std::array<const std::byte*, kTileRows> tile{};
  size_t prefetched = 0;
  const auto prefetch_up_to = [&](size_t end) {
    for (; prefetched < std::min(end, picks.size()); ++prefetched) {
      PrefetchRecord(records + picks[prefetched] * record_bytes, record_bytes);
    }
  };
  prefetch_up_to(kTileRows);
  for (size_t first = 0; first < picks.size(); first += kTileRows) {
    const size_t count = std::min(kTileRows, picks.size() - first);
    for (size_t row = 0; row < count; ++row) {
      tile[row] = records + picks[first + row] * record_bytes;
    }
    for (const RowLayout::Group& group : layout.groups) {
      // The next tile is asked for little by little, so that memory works while we do.
      prefetch_up_to(std::min(prefetched + prefetches_per_group, first + 2 * kTileRows));
      const RowLayout::Field& field = layout.fields[group.first];
      // There are more columns than the processor follows by itself.
      const size_t rows_ahead = std::min(kTileRows, picks.size() - first - count);
      for (std::byte* column : columns.subspan(group.first, group.count)) {
        std::byte* ahead = column + (first + count) * field.bytes;
        for (size_t offset = 0; offset < rows_ahead * field.bytes; offset += kCacheLineBytes) {
          __builtin_prefetch(ahead + offset, 1, 2);
        }
      }
      WithWidth(field.bytes, [&](auto width) {
        UnpackGroup(std::span(tile).first(count), field.offset, width,
                    columns.subspan(group.first, group.count), first);
      });
    }
  }
}

}  // namespace pqfeed
