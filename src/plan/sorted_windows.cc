#include <algorithm>
#include <array>
#include <bit>

#include "base/checked.h"
#include "plan/radix_sort.h"
#include "plan/windows.h"

namespace pqfeed {
namespace {

int IndexBits(const DatasetInfo& dataset) {
  return std::min<int>(31, std::countl_zero(dataset.rows));
}

/// Ids in ascending order, and where each came to lie.
struct SortedIds {
  void Sort(int index_bits) {
    for (size_t index = 0; index < ids.size(); ++index) {
      ids[index] = ids[index] << index_bits | index;
    }
    RadixSort(ids, [index_bits](uint64_t entry) { return entry >> index_bits; });
    places.resize(ids.size());
    for (size_t place = 0; place < ids.size(); ++place) {
      places[ids[place] & ((uint64_t{1} << index_bits) - 1)] = static_cast<uint32_t>(place);
      ids[place] >>= index_bits;
    }
  }

  void Append(Places rows, std::vector<IdRange>& out) const {
    for (const uint64_t id : std::span(ids).subspan(rows.begin, rows.size())) {
      AppendRange({id, id + 1}, out);
    }
  }

  std::vector<uint64_t> ids;
  std::vector<uint32_t> places;
};

/// Windows over the order's own steps.
class OverSteps : public Windows {
 public:
  explicit OverSteps(const Order& order) : order_(order) {}

  double density() const final {
    return static_cast<double>(most_rows()) / static_cast<double>(order_.dataset().rows);
  }
  void Start(uint64_t first_step, uint64_t batches) final {
    first_step_ = first_step;
    batches_ = batches;
  }
  uint64_t RowsOfBatch(uint64_t batch) const final { return PlacesOf(batch).size(); }

 protected:
  Places PlacesOf(uint64_t batch) const { return order_.PlacesAfter(first_step_, batch); }

  const Order& order_;
  uint64_t first_step_ = 0;
  uint64_t batches_ = 0;
};

class Sorted final : public OverSteps {
 public:
  Sorted(const Order& order, uint64_t steps, bool ramps)
      : OverSteps(order), steps_(steps), starts_{0} {
    constexpr uint64_t kGrowth = 8;
    for (uint64_t length = 1; ramps && length < steps; length *= kGrowth) {
      starts_.push_back(starts_.back() + length);
    }
  }

  uint64_t most_rows() const override { return steps_ * order_.batch_rows(); }
  bool may_have_several() const override {
    return starts_.size() > 1 || steps_ < order_.turns().Count(0, order_.steps());
  }
  uint64_t bytes_per_row() const override { return kSortingBytes; }

  uint64_t WindowOf(uint64_t batch) const override {
    const auto ramp =
        static_cast<uint64_t>(std::ranges::upper_bound(starts_, batch) - starts_.begin() - 1);
    return ramp + (batch - starts_[ramp]) / steps_;
  }
  uint64_t RowsOfWindow(uint64_t window) const override {
    return RowsIn(StartOf(window), StartOf(window + 1));
  }

  void Prepare(uint64_t window) override {
    SortedIds& sorted = sorted_[window % 2];
    sorted.ids.clear();
    sorted.ids.reserve(RowsOfWindow(window));
    for (uint64_t batch = StartOf(window), end = StartOf(window + 1); batch < end; ++batch) {
      const Places places = PlacesOf(batch);
      for (uint64_t place = places.begin; place < places.end; ++place) {
        sorted.ids.push_back(order_.samples()[order_.PositionAt(place)]);
      }
    }
    sorted.Sort(IndexBits(order_.dataset()));
  }

  void AppendIds(uint64_t window, Places rows, std::vector<IdRange>& ids) const override {
    sorted_[window % 2].Append(rows, ids);
  }

  void Pick(uint64_t batch, std::span<uint32_t> picks) const override {
    const uint64_t window = WindowOf(batch);
    std::copy_n(sorted_[window % 2].places.data() + RowsIn(StartOf(window), batch), picks.size(),
                picks.data());
  }

 private:
  uint64_t StartOf(uint64_t window) const {
    const uint64_t ramp = std::min<uint64_t>(window, starts_.size() - 1);
    return std::min(starts_[ramp] + (window - ramp) * steps_, batches_);
  }

  /// Only an epoch's last two batches can be short.
  uint64_t RowsIn(uint64_t begin, uint64_t end) const {
    uint64_t rows = 0;
    for (; end > begin && end + 2 > batches_; --end) {
      rows += RowsOfBatch(end - 1);
    }
    return rows + (end - begin) * order_.batch_rows();
  }

  const uint64_t steps_;
  /// The first batch of each short window, and of the first full one.
  std::vector<uint64_t> starts_;
  std::array<SortedIds, 2> sorted_;
};

class Resident final : public OverSteps {
 public:
  using OverSteps::OverSteps;

  uint64_t most_rows() const override { return order_.rows(); }
  bool may_have_several() const override { return false; }
  bool is_resident() const override { return true; }
  uint64_t bytes_per_row() const override { return subset() == nullptr ? 0 : kSortingBytes; }
  uint64_t WindowOf(uint64_t /*batch*/) const override { return 0; }
  uint64_t RowsOfWindow(uint64_t /*window*/) const override { return order_.rows(); }

  void Prepare(uint64_t /*window*/) override {
    if (subset() != nullptr) {
      sorted_.ids = *subset();
      sorted_.Sort(IndexBits(order_.dataset()));
    }
  }

  void AppendIds(uint64_t /*window*/, Places rows, std::vector<IdRange>& ids) const override {
    subset() == nullptr ? order_.samples().AppendIds({rows.begin, rows.end}, ids)
                        : sorted_.Append(rows, ids);
  }

  void Pick(uint64_t batch, std::span<uint32_t> picks) const override {
    uint64_t place = PlacesOf(batch).begin;
    for (uint32_t& pick : picks) {
      const uint64_t position = order_.PositionAt(place++);
      pick = sorted_.places.empty() ? static_cast<uint32_t>(position) : sorted_.places[position];
    }
  }

 private:
  const std::vector<uint64_t>* subset() const { return order_.samples().subset(); }

  SortedIds sorted_;
};

}  // namespace

uint64_t MostSortedRows(const DatasetInfo& dataset) { return uint64_t{1} << IndexBits(dataset); }

std::unique_ptr<Windows> SortedWindows(const Order& order, uint64_t steps, bool ramps) {
  return std::make_unique<Sorted>(order, steps, ramps);
}

std::unique_ptr<Windows> ResidentWindow(const Order& order) {
  return std::make_unique<Resident>(order);
}

}  // namespace pqfeed
