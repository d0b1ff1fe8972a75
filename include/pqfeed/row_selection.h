#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pqfeed {

/// Some of the rows [0, rows()), at a bit for each row and 3% for an index. Long runs of rows that
/// are all selected, or all left out, take next to nothing. Immutable and thread-safe.
class RowSelection {
 public:
  /// Sets the bits, lowest first, of the selected ones among the rows from `first` on. The words
  /// start as zeros. Bits past the last row do not count.
  using Marker = std::function<void(uint64_t first, std::span<uint64_t> words)>;

  /// `mark` is called for one part of the rows after another.
  RowSelection(uint64_t rows, const Marker& mark);
  /// From Serialize's result. Throws kUsage if it is not one.
  explicit RowSelection(std::string_view serialized);

  uint64_t rows() const { return rows_; }
  /// How many are selected.
  uint64_t size() const { return counts_.back(); }
  /// The selected row that has `count` selected ones before it, which must exist.
  uint64_t Find(uint64_t count) const;
  /// `row` may be rows(), here and in the next two.
  uint64_t CountBefore(uint64_t row) const;
  /// The first such row from `row` on, or rows().
  uint64_t NextSelected(uint64_t row) const { return Next(row, 0); }
  uint64_t NextDropped(uint64_t row) const { return Next(row, ~uint64_t{0}); }
  /// The bits of rows [64 * index, 64 * index + 64), up to the word that rows() lies in.
  uint64_t Word(uint64_t index) const {
    const uint64_t part = index / kPartWords;
    return parts_[part] ? parts_[part]->words[index % kPartWords]
                        : (counts_[part + 1] == counts_[part] ? 0 : ~uint64_t{0});
  }

  /// Calls `visit(begin, end)` for each run of consecutive rows among the selected ones from number
  /// `first` on, until `count` have been shown. They must exist.
  template <typename Visit>
  void ForEachRun(uint64_t first, uint64_t count, const Visit& visit) const {
    for (uint64_t row = count == 0 ? 0 : Find(first); count > 0;) {
      const uint64_t begin = NextSelected(row);
      row = Next(begin, ~uint64_t{0}, begin + count);
      count -= row - begin;
      visit(begin, row);
    }
  }

  std::string Serialize() const;
  /// The most that a selection among so many rows takes.
  static uint64_t MemoryBytes(uint64_t rows) { return rows / 7 + 128; }

 private:
  friend class Samples;

  static constexpr uint64_t kPartWords = 1024;
  static constexpr uint64_t kPartRows = 64 * kPartWords;
  static constexpr uint64_t kBlockWords = 8;

  struct Part {
    /// The last part's end with the word that rows() lies in.
    std::vector<uint64_t> words;
    /// The part's selected rows before each block of words.
    std::vector<uint16_t> counts;
  };

  void Build(const Marker& mark);
  uint64_t Next(uint64_t row, uint64_t flip, uint64_t limit = UINT64_MAX) const {
    if (const uint64_t rest = (Word(row / 64) ^ flip) >> row % 64; rest != 0) {
      const uint64_t found = row + __builtin_ctzll(rest);
      return found < limit ? found : limit;
    }
    return NextAfterWord(row / 64, flip, limit);
  }
  uint64_t NextAfterWord(uint64_t index, uint64_t flip, uint64_t limit) const;

  uint64_t rows_ = 0;
  /// Null where all rows or none are selected.
  std::vector<std::unique_ptr<const Part>> parts_;
  /// The selected rows before each part, and in all.
  std::vector<uint64_t> counts_;
  /// For Samples::Hash, which takes a pass over the rows; 0 until then.
  mutable std::atomic<uint64_t> hash_of_samples_ = 0;
};

}  // namespace pqfeed
