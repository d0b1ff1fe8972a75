#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pqfeed {

/// The rows of a file that are delivered, at little over a bit for each row. Immutable.
class RowSelection {
 public:
  /// `deleted` is as in TablePlan::File. Throws kCorrupt if it marks a row that is not there.
  RowSelection(std::string_view deleted, uint64_t rows);

  /// `row` may be the file's end.
  uint64_t CountBefore(uint64_t row) const;
  /// The selected row that has `count` selected ones before it, which must exist.
  uint64_t Find(uint64_t count) const;
  /// The first such row from `row` on, or the file's end.
  uint64_t NextSelected(uint64_t row) const { return Next(row, 0); }
  uint64_t NextDropped(uint64_t row) const { return Next(row, ~uint64_t{0}); }

  uint64_t Hash() const;
  static uint64_t MemoryBytes(uint64_t rows) { return rows / 7 + 128; }

 private:
  uint64_t Next(uint64_t row, uint64_t flip) const;

  uint64_t rows_;
  std::vector<uint64_t> words_;
  /// The selected rows before each block of words.
  std::vector<uint64_t> counts_;
};

}  // namespace pqfeed
