#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/checked.h"
#include "base/units.h"
#include "plan/grouping.h"
#include "plan/row_layout.h"

namespace pqfeed {

namespace {

/// A pool has rows for about so many batches. A state has a bit for each of them.
constexpr uint64_t kBatchesPerPool = 64;
constexpr uint64_t kMostPoolRows = 16384;
/// A pool holds all columns of its rows, and keeps to the window unless that is below these.
constexpr uint64_t kLeastPoolRows = 64;
constexpr uint64_t kLeastPoolBytes = 16 * kMiB;
/// A batch ends before one part in so many would be padding.
constexpr uint64_t kTokensPerPadding = 10;

/// Sorts a pool of rows by length, and cuts it into batches. Each step has a number that all ranks
/// share, and a pool's batches go to its steps in the order of those numbers. The numbers of any
/// few consecutive steps are spread evenly, so ranks have like lengths wherever their pools begin.
class Buckets final : public Grouping {
 public:
  Buckets(const MixOrder& order, const Bookmark& start, const BucketOptions& bucket)
      : Grouping(order, start),
        max_tokens_(bucket.max_tokens),
        most_rows_(MostPoolRows(order)),
        key_(order.lanes()[0].order.key()),
        pool_end_(start.row) {}

  std::optional<std::vector<RowPiece>> Next() override {
    if (batches_.empty() && !(FindPool() && CutPool())) {
      return std::nullopt;
    }
    std::vector<RowPiece> pieces;
    const Range batch = bookmark_.offset < batches_.size() ? batches_[bookmark_.offset] : Range();
    bookmark_.taken.resize(CeilDiv(sorted_.size(), 8));
    for (const uint64_t row : std::span(sorted_).subspan(batch.begin, batch.size())) {
      pieces.push_back({.row = row});
      bookmark_.taken[(row - bookmark_.row) / 8] |= 1 << (row - bookmark_.row) % 8;
      bookmark_.tokens += TokensOf(row).end;
      bookmark_.padding += LengthAt(batch.begin) - TokensOf(row).end;
    }
    ++bookmark_.step;
    if (++bookmark_.offset >= batches_.size()) {
      bookmark_.row = pool_end_;
      bookmark_.offset = pool_tokens_ = 0;
      bookmark_.taken.clear();
      batches_.clear();
      ForgetBefore(pool_end_);
    }
    return pieces;
  }

 private:
  uint64_t LengthAt(uint64_t index) { return TokensOf(sorted_[index]).end; }

  bool FindPool() {
    const uint64_t most_rows =
        batch_size_ > 1 ? std::min(most_rows_, kBatchesPerPool * batch_size_) : most_rows_;
    for (; pool_end_ < told() && pool_end_ - bookmark_.row < most_rows &&
           pool_tokens_ / kBatchesPerPool < max_tokens_;
         ++pool_end_) {
      pool_tokens_ += TokensOf(pool_end_).end;
    }
    const uint64_t rows = pool_end_ - bookmark_.row;
    // The last pool takes in a short rest, so that it has rows to spread over more steps.
    if ((rows == most_rows || pool_tokens_ / kBatchesPerPool >= max_tokens_) &&
        end_ - pool_end_ > rows / 2) {
      return true;
    }
    pool_end_ = told() == end_ ? end_ : pool_end_;
    return told() == end_;
  }

  bool CutPool() {
    sorted_.resize(pool_end_ - bookmark_.row);
    std::iota(sorted_.begin(), sorted_.end(), bookmark_.row);
    std::ranges::stable_sort(sorted_, std::greater(),
                             [&](uint64_t row) { return TokensOf(row).end; });
    std::vector<Range> batches;
    for (uint64_t begin = 0, end = 0; begin < sorted_.size(); begin = end) {
      const uint64_t longest = LengthAt(begin);
      const uint64_t fitting = max_tokens_ / std::max<uint64_t>(longest, 1);
      const uint64_t most = std::min(batch_size_ > 1 ? std::min(fitting, batch_size_) : fitting,
                                     sorted_.size() - begin);
      uint64_t padding = 0;
      for (end = begin + 1; end < begin + most; ++end) {
        padding += longest - LengthAt(end);
        if (padding > 0 && padding * kTokensPerPadding >= (end + 1 - begin) * longest) {
          break;
        }
      }
      batches.push_back({begin, end});
    }
    const uint64_t first_step = bookmark_.step - bookmark_.offset;
    if (pool_end_ == end_) {
      own_steps_ = own_steps_.value_or(first_step + batches.size());
      if (!steps_) {
        return false;
      }
      Split(batches, *steps_ - std::min(*steps_, first_step));
    }
    // Multiples of the golden ratio, which wrap round.
    std::vector<uint64_t> steps(batches.size());
    std::iota(steps.begin(), steps.end(), uint64_t{0});
    std::ranges::sort(
        steps, {}, [&](uint64_t step) { return key_ + (first_step + step) * 0x9e3779b97f4a7c15; });
    batches_.resize(batches.size());
    for (size_t index = 0; index < steps.size(); ++index) {
      batches_[steps[index]] = batches[index];
    }
    return true;
  }

  /// Halves the largest batches, until there are as many as another rank has steps.
  void Split(std::vector<Range>& batches, uint64_t count) {
    const auto is_smaller = [&](const Range& a, const Range& b) {
      const auto size = [&](const Range& batch) {
        return std::tuple(batch.size() > 1, batch.size() * LengthAt(batch.begin), batch.begin);
      };
      return size(a) < size(b);
    };
    std::ranges::make_heap(batches, is_smaller);
    while (batches.size() < std::min<uint64_t>(count, sorted_.size())) {
      std::ranges::pop_heap(batches, is_smaller);
      const Range whole = batches.back();
      batches.back().end = whole.begin + whole.size() / 2;
      std::ranges::push_heap(batches, is_smaller);
      batches.push_back({whole.begin + whole.size() / 2, whole.end});
      std::ranges::push_heap(batches, is_smaller);
    }
    std::ranges::sort(batches, {}, &Range::begin);
  }

  const uint64_t max_tokens_;
  const uint64_t most_rows_;
  const uint64_t key_;
  /// The pool begins at the bookmark's row.
  uint64_t pool_end_;
  uint64_t pool_tokens_ = 0;
  /// Its rows, the longest first, and those of each of its steps.
  std::vector<uint64_t> sorted_;
  std::vector<Range> batches_;
};

}  // namespace

uint64_t MostPoolRows(const MixOrder& order) {
  const uint64_t bytes = std::max(order.options().window_bytes, kLeastPoolBytes);
  uint64_t rows = kMostPoolRows;
  for (const MixOrder::Lane& lane : order.lanes()) {
    rows = std::min(rows, bytes / WindowRowBytes(lane.order.dataset()));
  }
  return std::max(rows, kLeastPoolRows);
}

std::unique_ptr<Grouping> NewBuckets(const MixOrder& order, const Bookmark& start) {
  return std::make_unique<Buckets>(order, start, order.options().bucket.value());
}

}  // namespace pqfeed
