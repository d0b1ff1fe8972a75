#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/id_range.h"
#include "pqfeed/schema.h"

namespace pqfeed {

/// The samples that a loader takes, at positions from 0: all of a dataset's, or a subset.
/// Immutable.
class Samples {
 public:
  /// `ascending` sorts the subset. Throws kUsage if it names a sample that the dataset lacks.
  Samples(const DatasetInfo& dataset, std::shared_ptr<const std::vector<uint64_t>> subset,
          bool ascending);

  uint64_t size() const { return size_; }
  uint64_t operator[](uint64_t position) const { return subset_ ? (*subset_)[position] : position; }
  void AppendIds(IdRange positions, std::vector<IdRange>& ids) const;
  /// Null for all of the dataset.
  const std::vector<uint64_t>* subset() const { return subset_.get(); }
  /// Only where they ascend.
  uint64_t CountBelow(uint64_t id) const;
  /// They ascend, and most lie so close behind the one before that reading on is the cheapest way.
  bool dense() const { return dense_; }

 private:
  std::shared_ptr<const std::vector<uint64_t>> subset_;
  uint64_t size_;

  bool dense_ = true;
};

}  // namespace pqfeed
