#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/bytes.h"
#include "format/hybrid.h"
#include "format/leaf.h"

namespace pqfeed {

/// A page's repetition and definition levels, as hybrid runs.
struct Levels {
  Bytes repetition;
  Bytes definition;
  uint32_t entries = 0;
};

/// A stream of levels as runs of equal ones, however they are stored.
class LevelRuns {
 public:
  LevelRuns(Bytes runs, size_t max_level, uint32_t entries);

  /// How many entries have the current level. Some must be left.
  uint32_t Available() {
    if (count_ == 0) {
      Refill();
    }
    return count_;
  }
  uint32_t level() const { return level_; }
  void Consume(uint32_t count) { count_ -= count; }

 private:
  void Refill();

  HybridDecoder decoder_;
  uint32_t max_level_;
  uint32_t undecoded_;
  std::span<const uint32_t> unpacked_;
  uint32_t level_ = 0;
  uint32_t count_;
};

/// What a page's repetition levels say of its rows.
struct RowCount {
  uint32_t begun = 0;
  /// The first entry belongs to a row of an earlier page.
  bool continues = false;
  /// The entries of its last row.
  uint32_t last_entries = 0;
};

RowCount CountRows(Bytes repetition, size_t depth, uint32_t entries);

/// What is known of a page before its levels are read.
struct PageStart {
  /// How the pages before left their last row: for a tensor, its values so far, and for other
  /// lists, how many of them may be open. It is 0 where a row must begin.
  uint64_t carry = 0;
  /// The number in the file of the next row to begin, for messages.
  uint64_t next_row = 0;
  uint64_t rows_left = 0;
};

/// The rows that a page holds all or part of. A slot is the place of a row, of an item in a list,
/// or of a value, whether or not that is null.
struct PageRows {
  struct Lists {
    /// Each list's first slot at the next depth, and then the end.
    std::vector<uint32_t> starts;
    /// 0 for each null list; empty if there is none.
    std::vector<uint8_t> valid;
  };

  uint32_t rows = 0;
  /// At so many depths, the first list began in an earlier page.
  uint32_t continued = 0;
  /// PageStart::carry for the next page.
  uint64_t carry = 0;
  /// By depth, rows first. A tensor's rows count as one depth, and only if one of them is null.
  std::vector<Lists> lists;
  uint32_t value_slots = 0;
  /// Values that are not null.
  uint32_t values = 0;
  /// 0 for each null value; empty if there is none.
  std::vector<uint8_t> valid;
  /// ValuesBefore, for slots at even steps.
  std::vector<uint32_t> value_counts;

  uint32_t ValuesBefore(uint32_t slot) const;
  /// There is no null, and every row has the same number of values.
  bool regular() const { return lists.empty() && valid.empty(); }
};

/// Checks every level of a page. `lengths` is a tensor's length at each depth, or
/// empty. Throws kCorrupt or ShapeMismatch.
PageRows ScanLevels(const Nesting& nesting, std::span<const uint32_t> lengths, const Levels& levels,
                    const PageStart& start, const Charge& charge);

/// Levels in the old BIT_PACKED encoding, as hybrid runs.
std::vector<std::byte> HybridFromBitPacked(Bytes packed, int bit_width, uint32_t entries,
                                           const Charge& charge);

}  // namespace pqfeed
