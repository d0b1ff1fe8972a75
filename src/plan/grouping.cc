#include "plan/grouping.h"

#include <algorithm>

namespace pqfeed {

namespace {

class Batching final : public Grouping {
 public:
  Batching(const MixOrder& order, const Bookmark& start) : Grouping(order, start), order_(order) {}

  std::optional<std::vector<RowPiece>> Next() override {
    const uint64_t end = order_.RowsBefore(bookmark_.step + 1);
    if (told() < end) {
      return std::nullopt;
    }
    std::vector<RowPiece> pieces(end - bookmark_.row);
    for (RowPiece& piece : pieces) {
      piece.row = bookmark_.row++;
    }
    ForgetBefore(end);
    ++bookmark_.step;
    return pieces;
  }

 private:
  const MixOrder& order_;
};

}  // namespace

Grouping::Grouping(const MixOrder& order, const Bookmark& start)
    : end_(order.RowsBefore(Loader::kUnknownSteps)),
      batch_size_(order.options().batch_size),
      bookmark_(start),
      first_(start.row) {}

void Grouping::ForgetBefore(uint64_t row) {
  rows_.erase(rows_.begin(), rows_.begin() + static_cast<ptrdiff_t>(row - first_));
  first_ = row;
}

std::unique_ptr<Grouping> NewBatching(const MixOrder& order, const Bookmark& start) {
  return std::make_unique<Batching>(order, start);
}

}  // namespace pqfeed
