#include "format/levels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "base/checked.h"
#include "format/hybrid.h"
#include "format/kernels.h"
#include "format/shape_mismatch.h"

namespace pqfeed {
namespace {

constexpr uint32_t kSlotsPerCount = 1024;

int LevelWidth(size_t max_level) { return static_cast<int>(std::bit_width(max_level)); }

[[noreturn]] void RefuseLevel(uint32_t level, uint32_t max_level) {
  Corrupt("a level of ", level, " is above the column's maximum of ", max_level);
}

void CheckRows(uint64_t rows, const PageStart& start) {
  if (rows > start.rows_left) {
    Corrupt("the pages hold more rows than the footer says");
  }
}

/// Makes `items` that much longer, and returns the new part.
template <typename Item>
std::span<Item> Append(std::vector<Item>& items, size_t count, Item value, const Charge& charge) {
  if (count > items.capacity() - items.size()) {
    const size_t capacity = std::max({items.size() + count, 2 * items.capacity(), size_t{64}});
    charge((capacity - items.capacity()) * sizeof(Item));
    items.reserve(capacity);
  }
  items.resize(items.size() + count, value);
  return std::span(items).last(count);
}

/// Notes whether `count` slots, which follow `before` others, are null.
void AppendValid(std::vector<uint8_t>& mask, size_t before, size_t count, bool valid,
                 const Charge& charge) {
  if (!valid || !mask.empty()) {
    Append<uint8_t>(mask, before - mask.size(), 1, charge);
    Append<uint8_t>(mask, count, valid ? 1 : 0, charge);
  }
}

constexpr uint32_t kLevelBlock = 1024;
/// A bit for each entry of a block. Only the words that hold entries are set.
using Marks = std::array<uint64_t, kLevelBlock / 64>;

/// The next levels of one kind.
class LevelBlock {
 public:
  LevelBlock(RunReader& runs, size_t max_level, uint32_t count)
      : levels_(room_.data(), count), repeated_(runs.Repeats() >= count) {
    if (repeated_) {
      levels_.front() = levels_.back() = static_cast<uint8_t>(runs.Next(count).repeated_value);
    } else {
      UnpackLevels(runs, levels_);
    }
    if (!std::has_single_bit(max_level + 1)) {
      Marks above;
      Mark(max_level + 1, above);
      if (std::any_of(above.begin(), above.begin() + words(), std::identity())) {
        RefuseLevel(repeated_ ? front() : std::ranges::max(levels_), max_level);
      }
    }
  }

  size_t words() const { return CeilDiv(levels_.size(), 64); }
  uint8_t front() const { return levels_.front(); }
  uint8_t back() const { return levels_.back(); }

  /// Marks those that are at least `least`.
  void Mark(size_t least, Marks& marks) const {
    if (!repeated_ && least > 0) {
      return MarkLevels(levels_, static_cast<uint8_t>(least), marks.data());
    }
    const uint64_t all = front() >= least ? UINT64_MAX : 0;
    for (size_t word = 0; word < words(); ++word) {
      marks[word] = all >> (64 - std::min<size_t>(levels_.size() - 64 * word, 64));
    }
  }

 private:
  std::array<uint8_t, kLevelBlock> room_;
  std::span<uint8_t> levels_;
  /// Then only the first and the last are written.
  bool repeated_;
};

/// Lists of any lengths. It takes a block of entries at a time, as a bit for each entry and
/// question, since short lists leave no runs worth the name.
class ListScanner {
 public:
  ListScanner(const Nesting& nesting, const Levels& levels, const PageStart& start,
              const Charge& charge)
      : nesting_(nesting),
        start_(start),
        charge_(charge),
        repetitions_(levels.repetition, LevelWidth(nesting.depth())),
        definitions_(levels.definition, LevelWidth(nesting.max_definition)),
        left_(levels.entries),
        open_(start.carry) {
    page_.lists.resize(nesting.depth());
  }

  PageRows Scan() {
    while (left_ > 0) {
      // What follows a long list is probably the start of another.
      const uint32_t most = TakeLongRun() ? 64 : kLevelBlock;
      if (left_ > 0) {
        TakeBlock(std::min(left_, most));
      }
    }
    page_.rows = Slots(0);
    page_.carry = open_;
    for (size_t level = 0; level < nesting_.depth(); ++level) {
      Append(page_.lists[level].starts, 1, Slots(level + 1), charge_);
    }
    return std::move(page_);
  }

 private:
  /// Takes many entries at once, if they only add values to the innermost list.
  bool TakeLongRun() {
    const uint32_t count = std::min({repetitions_.Repeats(), definitions_.Repeats(), left_});
    const uint32_t definition = definitions_.position().repeated_value;
    if (count < kLevelBlock / 4 || Slots(0) == 0 || open_ != nesting_.depth() ||
        repetitions_.position().repeated_value != nesting_.depth() ||
        definition < nesting_.item_definition.back() || definition > nesting_.max_definition) {
      return false;
    }
    repetitions_.Skip(count);
    definitions_.Skip(count);
    left_ -= count;
    AppendValid(page_.valid, page_.value_slots, count,
                definition >= nesting_.ValidFrom(nesting_.max_definition), charge_);
    page_.value_slots += count;
    return true;
  }

  void TakeBlock(uint32_t count) {
    const size_t depth = nesting_.depth();
    const LevelBlock repetition(repetitions_, depth, count);
    const LevelBlock definition(definitions_, nesting_.max_definition, count);
    const size_t words = definition.words();
    left_ -= count;

    // An entry is a slot at each depth that it reaches, unless it goes on with a list there.
    std::array<Marks, kMaxListDepth + 1> slots;
    definition.Mark(0, slots[0]);
    size_t open = 0;
    for (size_t level = 0; level < depth; ++level) {
      Marks continues;
      Marks& has_item = slots[level + 1];
      repetition.Mark(level + 1, continues);
      definition.Mark(nesting_.item_definition[level], has_item);
      uint64_t before = open_ > level ? 1 : 0;
      for (size_t word = 0; word < words; ++word) {
        if ((continues[word] & ~(has_item[word] & (has_item[word] << 1 | before))) != 0) {
          Corrupt("a value continues a list that has not begun");
        }
        before = has_item[word] >> 63;
        slots[level][word] &= ~continues[word];
      }
      open += definition.back() >= nesting_.item_definition[level] ? 1 : 0;
    }
    open_ = open;
    if (Slots(0) == 0) {
      page_.continued = repetition.front();
      for (size_t level = 0; level < page_.continued; ++level) {
        Append<uint32_t>(page_.lists[level].starts, 1, 0, charge_);
      }
    }

    MarkCounts counts;
    for (size_t level = 0; level < depth; ++level) {
      PageRows::Lists& lists = page_.lists[level];
      std::array<uint32_t, kLevelBlock> starts;
      counts = RankMarks(std::span(slots[level]).first(words), slots[level + 1].data(),
                         Slots(level + 1), starts.data());
      if (level == 0) {
        CheckRows(uint64_t{Slots(0)} + counts.marks - (page_.continued > 0 ? 1 : 0), start_);
      }
      NoteNulls(lists.valid, Slots(level), slots[level], counts.marks, definition,
                nesting_.item_definition[level] - 1);
      std::ranges::copy(std::span(starts).first(counts.marks),
                        Append<uint32_t>(lists.starts, counts.marks, 0, charge_).begin());
    }
    NoteNulls(page_.valid, page_.value_slots, slots[depth], counts.others, definition,
              nesting_.max_definition);
    page_.value_slots += counts.others;
  }

  /// For `count` slots, which follow `before` others.
  void NoteNulls(std::vector<uint8_t>& mask, size_t before, const Marks& slots, size_t count,
                 const LevelBlock& definition, uint8_t valid_from) {
    Marks valid;
    definition.Mark(nesting_.ValidFrom(valid_from), valid);
    uint64_t nulls = 0;
    for (size_t word = 0; word < definition.words(); ++word) {
      nulls |= slots[word] & ~valid[word];
    }
    AppendValid(mask, before, count, nulls == 0, charge_);
    for (size_t word = 0; nulls != 0 && word < definition.words(); ++word) {
      for (uint64_t left = slots[word]; left != 0; left &= left - 1) {
        mask[before++] = valid[word] >> std::countr_zero(left) & 1;
      }
    }
  }

  uint32_t Slots(size_t level) const {
    return level == nesting_.depth() ? page_.value_slots
                                     : static_cast<uint32_t>(page_.lists[level].starts.size());
  }

  const Nesting& nesting_;
  const PageStart& start_;
  const Charge& charge_;
  RunReader repetitions_;
  RunReader definitions_;
  uint32_t left_;
  /// How many lists the last entry lies in.
  uint64_t open_;
  PageRows page_;
};

/// Rows of one shape. It checks them, and writes nothing down unless it meets a null.
class TensorScanner {
 public:
  TensorScanner(const Nesting& nesting, std::span<const uint32_t> lengths, const PageStart& start,
                const Charge& charge)
      : nesting_(nesting), lengths_(lengths), start_(start), charge_(charge) {
    for (const uint32_t length : lengths) {
      row_values_ = CheckedMul(row_values_, length);
    }
    page_.carry = start.carry;
    page_.rows = page_.continued = start.carry > 0 ? 1 : 0;
  }

  void Take(uint32_t repetition, uint32_t definition, uint32_t count) {
    if (definition < nesting_.item_definition.back() || lengths_.size() != nesting_.depth() ||
        row_values_ == 0) {
      TakeNullRows(repetition, definition, count);
      return;
    }
    AppendValid(page_.valid, page_.value_slots, count, definition == nesting_.max_definition,
                charge_);
    uint64_t& position = page_.carry;
    while (count > 0) {
      if (repetition != RepetitionAt(position)) {
        RefuseRow(false);
      }
      uint32_t step = 1;
      if (repetition == 0) {
        step = row_values_ == 1 ? count : 1;
        BeginRows(step, true);
      } else if (repetition == lengths_.size()) {
        step = std::min(count, lengths_.back() - static_cast<uint32_t>(position % lengths_.back()));
      }
      page_.value_slots += step;
      position = position + step >= row_values_ ? 0 : position + step;
      count -= step;
    }
  }

  PageRows Finish() {
    if (!page_.lists.empty()) {
      Append(page_.lists[0].starts, 1, page_.value_slots, charge_);
    }
    return std::move(page_);
  }

 private:
  uint64_t RowsBegun() const { return page_.rows - page_.continued; }

  [[noreturn]] void RefuseRow(bool next) const {
    const uint64_t begun = start_.next_row + RowsBegun() + (next ? 1 : 0);
    if (begun == 0) {
      Corrupt("a value continues a list that has not begun");
    }
    throw ShapeMismatch(begun - 1);
  }

  /// The repetition level that a value at this position in a row must have.
  uint32_t RepetitionAt(uint64_t position) const {
    if (position == 0) {
      return 0;
    }
    auto depth = static_cast<uint32_t>(lengths_.size());
    for (; depth > 1 && position % lengths_[depth - 1] == 0; --depth) {
      position /= lengths_[depth - 1];
    }
    return depth;
  }

  void BeginRows(uint32_t count, bool valid) {
    CheckRows(RowsBegun() + count, start_);
    if (!page_.lists.empty()) {
      PageRows::Lists& rows = page_.lists[0];
      AppendValid(rows.valid, page_.rows, count, valid, charge_);
      uint32_t next = page_.value_slots;
      for (uint32_t& start : Append<uint32_t>(rows.starts, count, 0, charge_)) {
        start = next;
        next += valid ? 1 : 0;
      }
    }
    page_.rows += count;
  }

  void TakeNullRows(uint32_t repetition, uint32_t definition, uint32_t count) {
    if (repetition > 0 || page_.carry != 0 || definition + 1 >= nesting_.item_definition.front()) {
      RefuseRow(repetition == 0 && page_.carry == 0);
    }
    if (page_.lists.empty()) {
      auto& starts = page_.lists.emplace_back().starts;
      Append<uint32_t>(starts, page_.rows, 0, charge_);
      for (uint64_t row = 1; row < page_.rows; ++row) {
        starts[row] = static_cast<uint32_t>(row * row_values_ - start_.carry);
      }
    }
    BeginRows(count, false);
  }

  const Nesting& nesting_;
  const std::span<const uint32_t> lengths_;
  const PageStart& start_;
  const Charge& charge_;
  uint64_t row_values_ = 1;
  PageRows page_;
};

PageRows ScanRuns(TensorScanner scanner, const Nesting& nesting, const Levels& levels) {
  LevelRuns repetitions(levels.repetition, nesting.depth(), levels.entries);
  LevelRuns definitions(levels.definition, nesting.max_definition, levels.entries);
  for (uint32_t left = levels.entries; left > 0;) {
    const uint32_t count = std::min(repetitions.Available(), definitions.Available());
    scanner.Take(repetitions.level(), definitions.level(), count);
    repetitions.Consume(count);
    definitions.Consume(count);
    left -= count;
  }
  return scanner.Finish();
}

/// Most writers give every full page of a tensor the same levels, so levels that equal, byte for
/// byte, those of a regular page already checked need no second scan.
PageRows ScanTensors(const Nesting& nesting, std::span<const uint32_t> lengths,
                     const Levels& levels, const PageStart& start, const Charge& charge) {
  struct Checked {
    Nesting nesting;
    std::vector<uint32_t> lengths;
    std::vector<std::byte> repetition;
    std::vector<std::byte> definition;
    uint64_t carry = 0;
    PageRows rows;
  };
  thread_local std::array<Checked, 4> checked;
  thread_local size_t next = 0;
  const auto same = [](Bytes ours, Bytes theirs) {
    return ours.size() == theirs.size() &&
           (ours.empty() || std::memcmp(ours.data(), theirs.data(), ours.size()) == 0);
  };
  // Shorter levels are scanned as fast as they are found; longer ones are not worth the memory.
  const size_t size = levels.repetition.size() + levels.definition.size();
  if (size <= 256 || size > 192'000) {
    return ScanRuns(TensorScanner(nesting, lengths, start, charge), nesting, levels);
  }
  for (const Checked& known : checked) {
    if (known.rows.value_slots == levels.entries && known.carry == start.carry &&
        known.rows.rows <= start.rows_left && known.nesting == nesting &&
        std::ranges::equal(known.lengths, lengths) && same(known.repetition, levels.repetition) &&
        same(known.definition, levels.definition)) {
      return known.rows;
    }
  }
  PageRows rows = ScanRuns(TensorScanner(nesting, lengths, start, charge), nesting, levels);
  if (rows.regular()) {
    checked[next++ % checked.size()] = {nesting,
                                        {lengths.begin(), lengths.end()},
                                        {levels.repetition.begin(), levels.repetition.end()},
                                        {levels.definition.begin(), levels.definition.end()},
                                        start.carry,
                                        rows};
  }
  return rows;
}

PageRows ScanScalars(const Nesting& nesting, const Levels& levels, const PageStart& start,
                     const Charge& charge) {
  const uint8_t max_definition = nesting.max_definition;
  const uint8_t valid_from = nesting.ValidFrom(max_definition);
  CheckRows(levels.entries, start);
  PageRows page{.rows = levels.entries, .value_slots = levels.entries};
  LevelRuns runs(levels.definition, max_definition, levels.entries);
  uint32_t left = levels.entries;
  while (left > 0 && runs.Available() > 0 && runs.level() == max_definition) {
    left -= runs.Available();
    runs.Consume(runs.Available());
  }
  if (left == 0) {
    return page;
  }
  charge(levels.entries);
  page.valid.resize(levels.entries);
  RunReader definitions(levels.definition, LevelWidth(max_definition));
  UnpackLevels(definitions, page.valid);
  if (max_definition > 1 || valid_from == 0) {
    if (const uint8_t highest = std::ranges::max(page.valid); highest > max_definition) {
      RefuseLevel(highest, max_definition);
    }
    for (uint8_t& level : page.valid) {
      level = level >= valid_from ? 1 : 0;
    }
  }
  return page;
}

void KeepOnlyOutline(PageRows& page, const Nesting::Outline& outline, const Charge& charge) {
  if (outline.depth < page.lists.size()) {
    PageRows::Lists& inner = page.lists[outline.depth];
    page.value_slots = static_cast<uint32_t>(inner.starts.size() - 1);
    page.valid = std::move(inner.valid);
    page.lists.resize(outline.depth);
  }
  // An earlier page has given the first item. A first row stays, as in any page.
  if (page.continued > outline.depth && outline.depth > 0) {
    for (uint32_t& start : page.lists.back().starts) {
      start -= start > 0 ? 1 : 0;
    }
    page.valid.erase(page.valid.begin(), page.valid.begin() + (page.valid.empty() ? 0 : 1));
    page.continued = outline.depth;
    --page.value_slots;
  }
  if (!outline.definition) {
    charge(page.value_slots);
    page.valid.assign(page.value_slots, 0);
  }
}

}  // namespace

LevelRuns::LevelRuns(Bytes runs, size_t max_level, uint32_t entries)
    : decoder_(runs, LevelWidth(max_level)),
      max_level_(static_cast<uint32_t>(max_level)),
      undecoded_(entries),
      count_(max_level == 0 ? entries : 0) {}

void LevelRuns::Refill() {
  if (unpacked_.empty()) {
    const HybridDecoder::Run run = decoder_.Next(undecoded_);
    undecoded_ -= run.count;
    unpacked_ = run.values;
    level_ = run.repeated_value;
    count_ = run.count;
  }
  if (!unpacked_.empty()) {
    level_ = unpacked_.front();
    for (count_ = 1; count_ < unpacked_.size() && unpacked_[count_] == level_; ++count_) {
    }
    unpacked_ = unpacked_.subspan(count_);
  }
  if (level_ > max_level_) {
    RefuseLevel(level_, max_level_);
  }
}

RowCount CountRows(Bytes repetition, size_t depth, uint32_t entries) {
  RunReader runs(repetition, LevelWidth(depth));
  RowCount rows;
  std::array<uint8_t, kLevelBlock> block;
  for (uint32_t left = entries, most = block.size(); left > 0;) {
    if (left < entries && runs.Repeats() >= block.size() / 4 &&
        runs.position().repeated_value != 0) {
      const uint32_t count = runs.Next(left).count;
      rows.last_entries += count;
      left -= count;
      most = 64;  // what follows a long row is probably the start of another
      continue;
    }
    const std::span begins(block.data(), std::min(left, std::exchange(most, block.size())));
    UnpackLevels(runs, begins);
    rows.continues |= left == entries && begins[0] != 0;
    left -= begins.size();
    for (uint8_t& level : begins) {
      level = level == 0 ? 1 : 0;
    }
    const auto begun = static_cast<uint32_t>(CountOnes(begins));
    rows.begun += begun;
    rows.last_entries = begun == 0
                            ? rows.last_entries + begins.size()
                            : 1 + (std::find(begins.rbegin(), begins.rend(), 1) - begins.rbegin());
  }
  return rows;
}

uint32_t PageRows::ValuesBefore(uint32_t slot) const {
  if (valid.empty()) {
    return slot;
  }
  const uint32_t rest = slot % kSlotsPerCount;
  return value_counts[slot / kSlotsPerCount] +
         static_cast<uint32_t>(CountOnes(std::span(valid).subspan(slot - rest, rest)));
}

PageRows ScanLevels(const Nesting& nesting, std::span<const uint32_t> lengths, const Levels& levels,
                    const PageStart& start, const Charge& charge) {
  PageRows page = nesting.depth() == 0 ? ScanScalars(nesting, levels, start, charge)
                  : lengths.empty()    ? ListScanner(nesting, levels, start, charge).Scan()
                                       : ScanTensors(nesting, lengths, levels, start, charge);
  if (nesting.outline) {
    KeepOnlyOutline(page, *nesting.outline, charge);
  }
  if (!page.valid.empty()) {
    Append<uint32_t>(page.value_counts, page.valid.size() / kSlotsPerCount + 1, 0, charge);
    for (size_t step = 1; step < page.value_counts.size(); ++step) {
      const auto slots = std::span(page.valid).subspan((step - 1) * kSlotsPerCount, kSlotsPerCount);
      page.value_counts[step] = page.value_counts[step - 1] + CountOnes(slots);
    }
  }
  page.values = page.ValuesBefore(page.value_slots);
  return page;
}

std::vector<std::byte> HybridFromBitPacked(Bytes packed, int bit_width, uint32_t entries,
                                           const Charge& charge) {
  // A run of one for each level: a header and a byte.
  std::vector<std::byte> runs;
  Append(runs, 2 * size_t{entries}, std::byte{2}, charge);
  for (uint64_t entry = 0, bit = 0; entry < entries; ++entry) {
    std::byte level{0};
    for (int left = bit_width; left > 0; --left, ++bit) {
      level = level << 1 | (packed[bit / 8] >> (7 - bit % 8) & std::byte{1});
    }
    runs[2 * entry + 1] = level;
  }
  return runs;
}

}  // namespace pqfeed
