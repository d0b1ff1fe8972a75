#include "batch/rearrange.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "batch/with_width.h"

namespace pqfeed {

void StackColumns(std::span<const std::byte* const> columns, size_t rows, size_t width,
                  std::byte* out) {
  constexpr size_t kRowsInCache = 128;
  WithWidth(width, [&](auto size) {
    const size_t pitch = columns.size() * size;
    for (size_t first = 0; first < rows; first += kRowsInCache) {
      const size_t end = std::min(rows, first + kRowsInCache);
      for (size_t column = 0; column < columns.size(); ++column) {
        const std::byte* source = columns[column];
        for (size_t row = first; row < end; ++row) {
          std::memcpy(out + row * pitch + column * size, source + row * size, size);
        }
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
