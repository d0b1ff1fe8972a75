#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/id_range.h"
#include "pqfeed/row_selection.h"
#include "pqfeed/schema.h"

namespace pqfeed {

struct MixSource;

/// The samples that a loader takes, at positions from 0: all of a dataset's, a list of them, or a
/// selection. Immutable.
class Samples {
 public:
  /// `ascending` sorts the list. Throws kUsage if either does not suit the dataset, or both are
  /// given.
  Samples(const DatasetInfo& dataset, std::shared_ptr<const std::vector<uint64_t>> subset,
          bool ascending, std::shared_ptr<const RowSelection> selection = nullptr);

  /// Those of a source of a mix, in the order given.
  explicit Samples(const MixSource& source);

  uint64_t size() const { return size_; }
  uint64_t operator[](uint64_t position) const {
    return subset_ ? (*subset_)[position] : selection_ ? selection_->Find(position) : position;
  }
  void AppendIds(IdRange positions, std::vector<IdRange>& ids) const;
  /// They are the whole dataset, and not a view of it.
  bool whole() const { return !subset_ && !selection_; }
  /// The list. Null for all of the dataset and for a selection, whose ids ascend.
  const std::vector<uint64_t>* subset() const { return subset_.get(); }
  /// From the least id to just past the greatest.
  IdRange span() const { return span_; }
  /// Only where they ascend.
  uint64_t CountBelow(uint64_t id) const;
  /// They ascend, and most lie so close behind the one before that reading on is the cheapest way.
  bool dense() const { return dense_; }
  /// Of the ids in the order given, however they are held; 0 only for the whole dataset. Saved
  /// states depend on it.
  uint64_t Hash() const;

 private:
  bool MostAreWithin(uint64_t reach) const;

  std::shared_ptr<const std::vector<uint64_t>> given_;
  std::shared_ptr<const std::vector<uint64_t>> subset_;
  std::shared_ptr<const RowSelection> selection_;
  uint64_t size_;
  IdRange span_;
  bool dense_ = true;
};

}  // namespace pqfeed
