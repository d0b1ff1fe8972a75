#include "batch/rearrange.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "batch/transpose.h"
#include "batch/with_width.h"

namespace pqfeed {

namespace {

/// Returns how many rows it has done, which leaves those that make no whole square.
template <size_t kWidth>
size_t StackSquares(std::span<const std::byte* const> columns, size_t all_rows, std::byte* out) {
  constexpr size_t kRowsInCache = 128;
  constexpr size_t kLanes = kSquareBytes / kWidth;
  const size_t pitch = columns.size() * kWidth;
  const size_t rows = columns.size() < kLanes ? 0 : all_rows / kLanes * kLanes;
  for (size_t first = 0; first < rows; first += kRowsInCache) {
    for (size_t next = 0; next < columns.size(); next += kLanes) {
      // The last square overlaps the one before.
      const size_t column = std::min(next, columns.size() - kLanes);
      std::array<const std::byte*, kLanes> from{};
      std::copy_n(&columns[column], kLanes, from.begin());
      for (size_t row = first; row < std::min(rows, first + kRowsInCache); row += kLanes) {
        TransposeSquare<kWidth>([&](size_t i) { return from[i] + row * kWidth; },
                                [&](size_t i) { return out + (row + i) * pitch + column * kWidth; },
                                kLanes);
      }
    }
  }
  return rows;
}

}  // namespace

void StackColumns(std::span<const std::byte* const> columns, size_t rows, size_t width,
                  std::byte* out) {
  WithWidth(width, [&]<typename Size>(Size size) {
    size_t row = 0;
    if constexpr (kIsConstant<Size>) {
      row = StackSquares<Size::value>(columns, rows, out);
    }
    for (; row < rows; ++row) {
      for (size_t column = 0; column < columns.size(); ++column) {
        std::memcpy(out + (row * columns.size() + column) * size, columns[column] + row * size,
                    size);
      }
    }
  });
}

void PermuteTensors(const std::byte* stored, size_t rows, std::span<const int64_t> shape,
                    std::span<const uint32_t> permutation, size_t width, std::byte* out) {
  // Rows are the outermost dimension, and strides count stored values.
  std::vector<size_t> lengths{rows};
  lengths.insert(lengths.end(), shape.begin(), shape.end());
  std::vector<size_t> strides(lengths.size(), 1);
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    strides[0] *= shape[dimension];
    for (size_t other = 0; other < shape.size(); ++other) {
      strides[dimension + 1] *= permutation[other] > permutation[dimension] ? shape[other] : 1;
    }
  }
  WithWidth(width, [&](auto size) {
    const auto copy = [&](const auto& self, size_t dimension, const std::byte* source) -> void {
      const size_t step = strides[dimension] * size;
      for (size_t left = lengths[dimension]; left > 0; --left, source += step) {
        if (dimension + 1 < lengths.size()) {
          self(self, dimension + 1, source);
        } else {
          std::memcpy(std::exchange(out, out + size), source, size);
        }
      }
    };
    copy(copy, 0, stored);
  });
}

}  // namespace pqfeed
