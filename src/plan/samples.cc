#include "plan/samples.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "base/fail.h"
#include "plan/permutation.h"
#include "plan/scans.h"
#include "pqfeed/loader.h"

namespace pqfeed {

Samples::Samples(const DatasetInfo& dataset, std::shared_ptr<const std::vector<uint64_t>> subset,
                 bool ascending, std::shared_ptr<const RowSelection> selection)
    : given_(std::move(subset)),
      subset_(given_),
      selection_(std::move(selection)),
      size_(subset_      ? subset_->size()
            : selection_ ? selection_->size()
                         : dataset.rows),
      span_{0, size_} {
  if (selection_ && subset_) {
    Fail(ErrorKind::kUsage, "a loader takes a subset or a selection, not both");
  }
  if (selection_ && selection_->rows() != dataset.rows) {
    Fail(ErrorKind::kUsage, "the selection is among ", selection_->rows(),
         " rows, and the dataset has ", dataset.rows);
  }
  if (whole() || size_ == 0) {
    return;
  }
  const bool was_sorted = selection_ || std::ranges::is_sorted(*subset_);
  span_ = was_sorted ? IdRange{(*this)[0], (*this)[size_ - 1]}
                     : IdRange{std::ranges::min(*subset_), std::ranges::max(*subset_)};
  if (span_.end >= dataset.rows) {
    Fail(ErrorKind::kUsage, "the subset names sample ", span_.end, ", and the dataset has ",
         dataset.rows, " samples");
  }
  ++span_.end;
  if (ascending && !was_sorted) {
    auto sorted = std::make_shared<std::vector<uint64_t>>(*subset_);
    std::ranges::sort(*sorted);
    subset_ = std::move(sorted);
  }
  dense_ = (ascending || was_sorted) && MostAreWithin(std::max<uint64_t>(LongestGap(dataset), 2));
}

bool Samples::MostAreWithin(uint64_t reach) const {
  constexpr uint64_t kGapsSeen = 4096;
  const uint64_t seen = std::min(size_ - 1, kGapsSeen);
  uint64_t far = 0;
  for (uint64_t gap = 0; gap < seen; ++gap) {
    const uint64_t position = seen < kGapsSeen ? gap : MixBits(gap) % (size_ - 1);
    far += (*this)[position + 1] - (*this)[position] > reach ? 1 : 0;
  }
  return 2 * far <= seen + 1;
}

Samples::Samples(const MixSource& source)
    : Samples(source.reader->dataset(), source.subset, /*ascending=*/false, source.selection) {}

void Samples::AppendIds(IdRange positions, std::vector<IdRange>& ids) const {
  if (selection_) {
    return selection_->ForEachRun(
        positions.begin, positions.size(),
        [&](uint64_t begin, uint64_t end) { AppendRange({begin, end}, ids); });
  }
  if (!subset_) {
    return AppendRange(positions, ids);
  }
  for (const uint64_t id : std::span(*subset_).subspan(positions.begin, positions.size())) {
    AppendRange({id, id + 1}, ids);
  }
}

uint64_t Samples::CountBelow(uint64_t id) const {
  if (selection_) {
    return selection_->CountBefore(id);
  }
  return subset_ ? std::ranges::lower_bound(*subset_, id) - subset_->begin() : id;
}

uint64_t Samples::Hash() const {
  uint64_t hash = MixBits(size_);
  uint64_t position = 0;
  const auto add = [&](uint64_t id) { hash += MixBits(id ^ MixBits(position++)); };
  if (!selection_) {
    if (given_) {
      std::ranges::for_each(*given_, add);
    }
    return given_ ? std::max<uint64_t>(hash, 1) : 0;
  }
  if (selection_->hash_of_samples_ == 0) {
    for (uint64_t index = span_.begin / 64; 64 * index < span_.end; ++index) {
      for (uint64_t word = selection_->Word(index); word != 0; word &= word - 1) {
        add(64 * index + std::countr_zero(word));
      }
    }
    selection_->hash_of_samples_ = std::max<uint64_t>(hash, 1);
  }
  return selection_->hash_of_samples_;
}

}  // namespace pqfeed
