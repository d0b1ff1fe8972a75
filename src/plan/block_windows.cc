#include <algorithm>
#include <array>

#include "base/checked.h"
#include "plan/windows.h"

namespace pqfeed {
namespace {

/// A rank's steps, cut into windows whose lengths differ by a step at most. Processes that share
/// the rank first get a stretch of the steps each, so that no window is read twice. The windows do
/// not depend on `max_steps` or on the threads.
class Blocks final : public Windows {
 public:
  explicit Blocks(const Order& order)
      : order_(order),
        parts_(order.block_sizes().parts),
        window_steps_(order.block_sizes().window_rows / order.options().batch_size) {
    for (uint64_t part = 0; part < parts_.processes; ++part) {
      const uint64_t steps = std::max<uint64_t>(StepsOf(part), 1);
      const uint64_t count = CeilDiv(steps, window_steps_);
      has_several_ |= count > 1;
      most_rows_ = std::max(most_rows_, CeilDiv(steps, count) * order.batch_rows());
    }
  }

  uint64_t most_rows() const override { return most_rows_; }
  bool may_have_several() const override { return has_several_; }
  bool knows_ids() const override { return true; }
  uint64_t rows_together() const override { return order_.block_sizes().block_rows; }
  double density() const override {
    return static_cast<double>(order_.rows()) /
           static_cast<double>(std::max<uint64_t>(order_.dataset().rows, 1));
  }

  /// Turns to the stretch of the process that takes this step.
  void Start(uint64_t step, uint64_t /*batches*/) override {
    const uint64_t own = parts_.ProcessOf(step);
    // The last stretch goes to the process of the last step, since its batch may be short.
    const uint64_t last = parts_.ProcessOf(std::max<uint64_t>(order_.uncapped_steps(), 1) - 1);
    begin_ = 0;
    for (uint64_t part = (last + 1) % parts_.processes; part != own;
         part = (part + 1) % parts_.processes) {
      begin_ += StepsOf(part);
    }
    steps_ = std::max<uint64_t>(StepsOf(own), 1);
    count_ = CeilDiv(steps_, window_steps_);
    first_ = parts_.Count(own * parts_.steps, step);
    first_window_ = 0;
    first_window_ = WindowOf(0);
  }

  uint64_t WindowOf(uint64_t batch) const override {
    return static_cast<uint64_t>((static_cast<__uint128_t>(StepOf(batch) + 1) * count_ - 1) /
                                 steps_) -
           first_window_;
  }
  uint64_t RowsOfWindow(uint64_t window) const override { return PlacesOf(window).size(); }
  uint64_t RowsOfBatch(uint64_t batch) const override { return PlacesOfBatch(batch).size(); }

  void Prepare(uint64_t window) override {
    permutations_[window % 2] = BegunWindow{PlacesOf(window)}.Shuffled(order_);
  }

  void AppendIds(uint64_t window, Places rows, std::vector<IdRange>& ids) const override {
    const uint64_t begin = PlacesOf(window).begin;
    order_.AppendIds({begin + rows.begin, begin + rows.end}, ids);
  }

  void Pick(uint64_t batch, std::span<uint32_t> picks) const override {
    const uint64_t window = WindowOf(batch);
    permutations_[window % 2].Fill(
        static_cast<uint32_t>(PlacesOfBatch(batch).begin - PlacesOf(window).begin), picks);
  }

  std::vector<BegunWindow> Begun(uint64_t steps) {
    std::vector<BegunWindow> begun;
    for (uint64_t part = 0; part < parts_.processes; ++part) {
      const uint64_t taken = parts_.Count(part * parts_.steps, steps);
      if (taken == 0) {
        continue;
      }
      Start(part * parts_.steps, 0);
      const uint64_t end = order_.PlacesAt(begin_ + taken - 1).end;
      for (uint64_t window = 0; Share(steps_, window, count_) < taken; ++window) {
        const Places places = PlacesOf(window);
        begun.push_back({places, std::min(end, places.end) - places.begin});
      }
    }
    return begun;
  }

 private:
  uint64_t StepsOf(uint64_t part) const {
    return parts_.Count(part * parts_.steps, order_.uncapped_steps());
  }
  /// Within the stretch.
  uint64_t StepOf(uint64_t batch) const {
    return parts_.processes > 1 ? first_ + batch : order_.turns().After(first_, batch);
  }
  Places PlacesOfBatch(uint64_t batch) const { return order_.PlacesAt(begin_ + StepOf(batch)); }
  Places PlacesOf(uint64_t window) const {
    window += first_window_;
    return {order_.PlacesAt(begin_ + Share(steps_, window, count_)).begin,
            order_.PlacesAt(begin_ + Share(steps_, window + 1, count_) - 1).end};
  }

  const Order& order_;
  const Turns parts_;
  const uint64_t window_steps_;
  bool has_several_ = false;
  uint64_t most_rows_ = 0;
  /// This process's stretch: where it begins, its steps and windows, and the first of each to
  /// deliver.
  uint64_t begin_ = 0;
  uint64_t steps_ = 1;
  uint64_t count_ = 1;
  uint64_t first_ = 0;
  uint64_t first_window_ = 0;
  std::array<TablePermutation, 2> permutations_;
};

}  // namespace

TablePermutation BegunWindow::Shuffled(const Order& order) const {
  return {static_cast<uint32_t>(places.size()), MixBits(order.key() ^ MixBits(places.begin))};
}

std::vector<BegunWindow> BegunWindows(const Order& order, uint64_t steps) {
  return Blocks(order).Begun(steps);
}

std::unique_ptr<Windows> BlockWindows(const Order& order) {
  return std::make_unique<Blocks>(order);
}

}  // namespace pqfeed
