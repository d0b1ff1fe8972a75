#include "plan/samples.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/fail.h"
#include "plan/scans.h"

namespace pqfeed {
namespace {

bool MostAreWithin(uint64_t reach, const std::vector<uint64_t>& ascending) {
  size_t far = 0;
  for (size_t position = 1; position < ascending.size(); ++position) {
    far += ascending[position] - ascending[position - 1] > reach ? 1 : 0;
  }
  return 2 * far <= ascending.size();
}

}  // namespace

Samples::Samples(const DatasetInfo& dataset, std::shared_ptr<const std::vector<uint64_t>> subset,
                 bool ascending)
    : subset_(std::move(subset)), size_(subset_ ? subset_->size() : dataset.rows) {
  if (!subset_ || subset_->empty()) {
    return;
  }
  if (const uint64_t last = std::ranges::max(*subset_); last >= dataset.rows) {
    Fail(ErrorKind::kUsage, "the subset names sample ", last, ", and the dataset has ",
         dataset.rows, " samples");
  }
  const bool was_sorted = std::ranges::is_sorted(*subset_);
  if (ascending && !was_sorted) {
    auto sorted = std::make_shared<std::vector<uint64_t>>(*subset_);
    std::ranges::sort(*sorted);
    subset_ = std::move(sorted);
  }

  dense_ = (ascending || was_sorted) &&
           MostAreWithin(std::max<uint64_t>(LongestGap(dataset), 2), *subset_);
}

void Samples::AppendIds(IdRange positions, std::vector<IdRange>& ids) const {
  if (!subset_) {
    return AppendRange(positions, ids);
  }
  for (const uint64_t id : std::span(*subset_).subspan(positions.begin, positions.size())) {
    AppendRange({id, id + 1}, ids);
  }
}

uint64_t Samples::CountBelow(uint64_t id) const {
  return subset_ ? std::ranges::lower_bound(*subset_, id) - subset_->begin() : id;
}

}  // namespace pqfeed
