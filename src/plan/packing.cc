#include <algorithm>
#include <set>
#include <utility>

#include "plan/grouping.h"

namespace pqfeed {

namespace {

/// Best fit chooses among so many documents. A state has a bit for each.
constexpr uint64_t kDocumentsInView = 512;

/// Each sequence begins with the oldest document that is left. The rest of it is filled by those
/// that follow, or for best fit by the longest in view that fit. So only the oldest is ever cut,
/// and a position is that document, how much of it is gone, and which of those in view are.
class Packing final : public Grouping {
 public:
  Packing(const MixOrder& order, const Bookmark& start, const PackOptions& pack)
      : Grouping(order, start),
        length_(pack.length),
        fits_best_(pack.strategy == PackOptions::Strategy::kBestFit),
        drops_last_(order.options().drop_last == true),
        start_(start),
        oldest_(start.row),
        seen_(start.row) {}

  std::optional<std::vector<RowPiece>> Next() override {
    const uint64_t size = batch_size_ * length_;
    while (at_ < size && oldest_ < end_) {
      if (!See(std::min(oldest_ + (fits_best_ ? kDocumentsInView : 1), end_))) {
        return std::nullopt;
      }
      Extend();
    }
    if (!own_steps_ && (drops_last_ ? at_ < size : at_ == 0)) {
      own_steps_ = bookmark_.step;
    }
    if (own_steps_ && !steps_) {
      return std::nullopt;
    }
    Mark(size);
    at_ = 0;
    return std::exchange(pieces_, {});
  }

 private:
  bool See(uint64_t end) {
    for (; seen_ < std::min(end, told()); ++seen_) {
      Range& tokens = TokensOf(seen_);
      if (IsTaken(start_, seen_ - start_.row)) {
        tokens.begin = tokens.end;
      } else if (seen_ == start_.row && start_.offset > 0) {
        tokens.begin = start_.offset;
      }
      tokens.begin = std::min(tokens.begin, tokens.end);
      if (fits_best_ && tokens.size() > 0) {
        by_length_.insert(KeyOf(seen_));
      }
    }
    return seen_ >= end;
  }

  /// Of documents of one length, the oldest sorts last.
  std::pair<uint64_t, uint64_t> KeyOf(uint64_t row) { return {TokensOf(row).size(), ~row}; }

  void Take(uint64_t row, uint64_t room) {
    Range& tokens = TokensOf(row);
    const uint64_t count = std::min(tokens.size(), room);
    by_length_.erase(KeyOf(row));
    pieces_.push_back({row, {tokens.begin, tokens.begin + count}, at_});
    tokens.begin += count;
    at_ += count;
  }

  void Extend() {
    if (TokensOf(oldest_).size() > 0) {
      const uint64_t end = at_ - at_ % length_ + length_;
      Take(oldest_, end - at_);
      while (fits_best_ && at_ < end) {
        const auto too_long = by_length_.upper_bound({end - at_, UINT64_MAX});
        if (too_long == by_length_.begin()) {
          at_ = end;
        } else {
          Take(~std::prev(too_long)->second, end - at_);
        }
      }
    }
    while (oldest_ < seen_ && TokensOf(oldest_).size() == 0) {
      ++oldest_;
    }
  }

  void Mark(uint64_t size) {
    uint64_t tokens = 0;
    for (const RowPiece& piece : pieces_) {
      tokens += piece.tokens.size();
    }
    ++bookmark_.step;
    bookmark_.tokens += tokens;
    bookmark_.padding += size - tokens;
    bookmark_.row = oldest_;
    bookmark_.offset = oldest_ < seen_ ? TokensOf(oldest_).begin : 0;
    bookmark_.taken.clear();
    for (uint64_t offset = 0; oldest_ + offset < seen_; ++offset) {
      if (TokensOf(oldest_ + offset).size() == 0) {
        bookmark_.taken.resize(offset / 8 + 1);
        bookmark_.taken.back() |= 1 << offset % 8;
      }
    }
    ForgetBefore(oldest_);
  }

  const uint64_t length_;
  const bool fits_best_;
  const bool drops_last_;
  const Bookmark start_;
  uint64_t oldest_;
  uint64_t seen_;
  std::set<std::pair<uint64_t, uint64_t>> by_length_;
  /// The step that is being made.
  std::vector<RowPiece> pieces_;
  uint64_t at_ = 0;
};

}  // namespace

std::unique_ptr<Grouping> NewPacking(const MixOrder& order, const Bookmark& start) {
  return std::make_unique<Packing>(order, start, order.options().pack.value());
}

}  // namespace pqfeed
