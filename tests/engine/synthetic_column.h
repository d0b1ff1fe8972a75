#pragma once

#include <algorithm>
#include <vector>

#include "batch/column_writer.h"
#include "plan/permutation.h"

namespace pqfeed {

/// One column of some samples. What a sample holds follows from its id alone, so the column of any
/// list of ids can be made without a shuffle.
struct SyntheticColumn {
  /// Where `rare_nulls`, a few samples have null items, or are null though the column says not.
  SyntheticColumn(const Column& column, size_t index, std::span<const uint64_t> ids,
                  bool rare_nulls)
      : offsets(column.offset_levels(), {0}),
        item_valid(column.is_fixed() ? (column.shape.empty() ? 0 : 1) : column.ragged_depth) {
    for (const uint64_t id : ids) {
      uint64_t seed = MixBits(id * 1000 + index);
      const auto random = [&](uint64_t bound) { return (seed = MixBits(seed)) % bound; };
      const bool odd_one = rare_nulls && random(40) == 0;
      valid.push_back(!((column.nullable || odd_one) && random(3) == 0));
      uint64_t items = column.is_fixed() ? column.row_values() : 1;
      for (size_t level = 0; level < std::max(offsets.size(), item_valid.size()); ++level) {
        if (level < offsets.size()) {
          const int64_t before = offsets[level].back();
          for (uint64_t item = 0; item < items; ++item) {
            offsets[level].push_back(offsets[level].back() + (valid.back() ? random(4) : 0));
          }
          items = offsets[level].back() - before;
        }
        for (uint64_t item = 0; item < items && level < item_valid.size(); ++item) {
          item_valid[level].push_back(!(odd_one && random(2) == 0));
        }
      }
      for (uint64_t byte = 0; byte < items * ByteWidth(column.dtype); ++byte) {
        values.push_back(static_cast<std::byte>(valid.back() ? random(256) : 0));
      }
    }
    const auto has_null = [](const auto& mask) { return std::ranges::count(mask, 0) > 0; };
    if (!column.nullable && !has_null(valid)) {
      valid.clear();
    }
    if (std::ranges::none_of(item_valid, has_null)) {
      item_valid.clear();
    }
    for (auto& mask : item_valid) {
      mask.resize(has_null(mask) ? mask.size() : 0);
    }
  }

  explicit SyntheticColumn(const ColumnView& view)
      : values(view.values.begin(), view.values.end()),
        valid(view.valid.begin(), view.valid.end()) {
    for (const auto level : view.offsets) {
      offsets.emplace_back(level.begin(), level.end());
    }
    for (const auto mask : view.item_valid) {
      item_valid.emplace_back(mask.begin(), mask.end());
    }
  }

  /// It must have one row.
  void WriteTo(ColumnWriter& out, size_t row) const {
    out.BeginRows(offsets.empty() ? row + 1 : row);
    for (size_t depth = 0; depth < offsets.size(); ++depth) {
      const std::span<int64_t> lengths = out.AddLengths(depth, offsets[depth].size() - 1);
      for (size_t slot = 0; slot < lengths.size(); ++slot) {
        lengths[slot] = offsets[depth][slot + 1] - offsets[depth][slot];
      }
    }
    const std::span<std::byte> room =
        offsets.empty() ? std::span(out.Row(row), values.size())
                        : out.AddValues(values.size() / ByteWidth(out.column().dtype));
    std::copy_n(values.begin(), room.size(), room.begin());
    out.MarkNulls(0, valid);
    for (size_t level = 0; level < item_valid.size(); ++level) {
      offsets.empty() ? out.MarkNullValues(row * item_valid[0].size(), item_valid[0])
                      : out.MarkNulls(level + 1, item_valid[level]);
    }
  }

  bool operator==(const SyntheticColumn&) const = default;

  std::vector<std::byte> values;
  std::vector<std::vector<int64_t>> offsets;
  std::vector<uint8_t> valid;
  std::vector<std::vector<uint8_t>> item_valid;
};

}  // namespace pqfeed
