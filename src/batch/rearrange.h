#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pqfeed {

/// Writes a matrix of `rows` rows whose columns are these arrays. Values have `width` bytes.
void StackColumns(std::span<const std::byte* const> columns, size_t rows, size_t width,
                  std::byte* out);

/// Writes `rows` tensors of `shape`, whose dimension i is dimension `permutation[i]` in `stored`.
void PermuteTensors(const std::byte* stored, size_t rows, std::span<const int64_t> shape,
                    std::span<const uint32_t> permutation, size_t width, std::byte* out);

}  // namespace pqfeed
