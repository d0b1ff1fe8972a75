#include "catalog/list_peek.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {
namespace {

class ListMeasure {
 public:
  ListMeasure(const Nesting& nesting, const PeekLimit& limit)
      : nesting_(nesting), limit_(limit), counts_(nesting.depth()), lengths_(nesting.depth()) {}

  bool done() const { return stopped_ || result_.ragged; }

  void Take(uint32_t repetition, uint32_t definition, uint64_t count) {
    // The first two entries of a run show every length that the rest can.
    for (int single = 0; single < 2 && count > 0 && !done(); ++single, --count) {
      TakeOne(repetition, definition);
    }
    if (done()) {
      return;
    }
    if (repetition > 0) {
      counts_[repetition - 1] += count;
    } else {
      CountRows(count);
    }
  }

  PeekedLists Finish() {
    if (!done()) {
      CloseLists(0);
    }
    if (result_.rows > 0 && !result_.ragged) {
      result_.lengths = lengths_;
    }
    return result_;
  }

 private:
  void TakeOne(uint32_t repetition, uint32_t definition) {
    CloseLists(repetition);
    if (repetition == 0) {
      stopped_ = rows_ >= last_row_ || (limit_.stop_at_null_value && result_.saw_null_value);
      if (stopped_) {
        return;
      }
      in_row_ = definition + 1 >= nesting_.item_definition[0];
      result_.saw_null_row |= !in_row_;
      CountRows(1);
    } else if (in_row_) {
      ++counts_[repetition - 1];
    } else {
      Corrupt("the levels continue a row that has not begun");
    }
    if (in_row_) {
      std::fill(counts_.begin() + repetition, counts_.end(), 1);
      result_.ragged |= definition < nesting_.item_definition.back();
      result_.saw_null_value |= definition < nesting_.max_definition;
    }
  }

  void CountRows(uint64_t count) {
    rows_ += count;
    result_.rows += in_row_ ? count : 0;
    if (result_.rows >= limit_.rows && last_row_ == UINT64_MAX) {
      last_row_ = RoundUp(rows_ - (result_.rows - limit_.rows), limit_.step);
    }
  }

  void CloseLists(size_t from) {
    for (size_t depth = from; in_row_ && depth < counts_.size(); ++depth) {
      if (lengths_[depth] == 0 && counts_[depth] <= INT32_MAX) {
        lengths_[depth] = static_cast<uint32_t>(counts_[depth]);
      }
      result_.ragged |= lengths_[depth] != counts_[depth];
    }
  }

  const Nesting& nesting_;
  const PeekLimit limit_;
  /// Items so far in the open list at each depth.
  std::vector<uint64_t> counts_;
  std::vector<uint32_t> lengths_;
  uint64_t rows_ = 0;
  uint64_t last_row_ = UINT64_MAX;
  bool in_row_ = false;
  bool stopped_ = false;
  PeekedLists result_;
};

}  // namespace

PeekedLists PeekAtLists(PagePeek& pages, const Nesting& nesting, const PeekLimit& limit) {
  ListMeasure measure(nesting, limit);
  while (!measure.done() && pages.Next()) {
    if (!pages.header().is_data() || pages.header().entries == 0) {
      continue;
    }
    auto [repetitions, definitions, end] = pages.ReadLevels(nesting);
    for (uint32_t left = pages.header().entries; left > 0 && !measure.done();) {
      const uint32_t count = std::min(repetitions.Available(), definitions.Available());
      measure.Take(repetitions.level(), definitions.level(), count);
      repetitions.Consume(count);
      definitions.Consume(count);
      left -= count;
    }
  }
  return measure.Finish();
}

bool PeekForNullValue(PagePeek& pages, const Nesting& nesting, uint64_t entries) {
  for (uint64_t seen = 0; seen < entries && pages.Next();) {
    if (!pages.header().is_data() || pages.header().entries == 0) {
      continue;
    }
    LevelRuns levels = pages.ReadLevels(nesting).definitions;
    for (const uint64_t end = seen + pages.header().entries; seen < end;) {
      const uint32_t count = levels.Available();
      if (levels.level() >= nesting.item_definition.back() &&
          levels.level() < nesting.max_definition) {
        return true;
      }
      levels.Consume(count);
      seen += count;
    }
  }
  return false;
}

}  // namespace pqfeed
