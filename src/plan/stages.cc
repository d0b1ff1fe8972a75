#include "plan/stages.h"

#include <algorithm>
#include <ranges>

#include "base/fail.h"

namespace pqfeed {

namespace {

void RemoveFromWindow(const Order& order, const BegunWindow& window,
                      std::span<const uint32_t> later, Remainder::Builder& left) {
  if (window.delivered == window.places.size()) {
    return left.Remove(window.places);
  }
  if (window.delivered == 0 && later.empty()) {
    return;
  }
  const TablePermutation shuffled = window.Shuffled(order);
  std::vector<uint32_t> offsets(window.delivered);
  shuffled.Fill(0, offsets);
  for (const uint32_t index : later) {
    shuffled.Fill(index, {&offsets.emplace_back(), 1});
  }
  left.Remove(window.places, offsets);
}

Remainder LeftBy(Order& order, const Stage& stage) {
  const LoaderOptions& options = order.options();
  Remainder::Builder left;
  if (HasEnded(stage, order.most_steps())) {
    return left.Build(0);
  }
  const uint64_t together =
      std::min(std::ranges::min(stage.ends, {}, &Bookmark::step).step, order.steps_in_turns());
  left.Remove({0, together * options.batch_size * options.world_size});
  for (uint64_t rank = 0; rank < options.world_size; ++rank) {
    order.SetRank(rank);
    const uint64_t steps = std::min(EndOf(stage, rank).step, order.steps());
    if (order.steps_in_turns() > 0) {
      for (uint64_t step = together; step < steps; ++step) {
        left.Remove(order.PlacesAt(step));
      }
    } else if (options.shuffle == Shuffle::kBlocks) {
      for (const BegunWindow& window : BegunWindows(order, steps)) {
        RemoveFromWindow(order, window, {}, left);
      }
    } else if (steps > 0) {
      left.Remove({order.PlacesAt(0).begin, order.PlacesAt(steps - 1).end});
    }
  }
  return left.Build(order.length());
}

}  // namespace

LoaderOptions OptionsToGoOn(LoaderOptions options) {
  options.even_steps |= !options.drop_last && options.world_size > 1;
  return options;
}

LoaderOptions OptionsOfStage(LoaderOptions options, const Stage& stage) {
  if (stage.ends.empty() || (stage.ends.size() != 1 && stage.ends.size() != stage.world_size)) {
    Fail(ErrorKind::kUsage, "cannot resume: the state is damaged (its history lacks a rank)");
  }
  options.batch_size = stage.batch_size;
  options.rank = 0;
  options.world_size = stage.world_size;
  options.drop_last = stage.drop_last;
  options.even_steps = stage.even_steps;
  options.dlio_order = stage.dlio_order;
  options.stride = stage.stride;
  options.turn_steps = stage.turn_steps;
  options.max_steps = 0;
  CheckOptions(1, options);
  return options;
}

Stage StageOf(const LoaderState& state) {
  return {.batch_size = state.batch_size,
          .world_size = state.world_size,
          .drop_last = state.drop_last,
          .even_steps = state.even_steps,
          .dlio_order = state.dlio_order,
          .window_rows = state.window_rows,
          .block_rows = state.block_rows,
          .stride = state.stride,
          .turn_steps = state.turn_steps};
}

bool HasEnded(const Stage& stage, uint64_t steps) {
  return std::ranges::min(stage.ends, {}, &Bookmark::step).step >= steps;
}

uint64_t StepsIn(std::span<const Stage> history) {
  uint64_t steps = 0;
  for (const Stage& stage : history) {
    steps += std::ranges::max(stage.ends, {}, &Bookmark::step).step;
  }
  return steps;
}

Order OrderAfter(const DatasetInfo& dataset, const LoaderOptions& options, const Order::Kept& kept,
                 uint64_t epoch, std::span<const Stage> history) {
  if (options.wrap_around) {
    Fail(ErrorKind::kUsage, "cannot resume: an epoch that goes round the dataset needs the batch ",
         "size and the number of ranks that it began with");
  }
  const auto kept_of = [&](const Stage& stage) {
    const BlockSizes sizes{stage.window_rows, stage.block_rows, {stage.stride, stage.turn_steps}};
    const uint64_t rows = Samples(dataset, options.subset, false, options.selection).size();
    if (options.shuffle == Shuffle::kBlocks && !ArePossible(sizes, rows, stage.batch_size)) {
      Fail(ErrorKind::kUsage,
           "cannot resume: the state is damaged (its shuffle buffers are impossible)");
    }
    return Order::Kept{.block_sizes = sizes};
  };
  Order order(dataset, OptionsOfStage(options, history[0]), kept_of(history[0]));
  order.SetEpoch(epoch);
  for (size_t next = 1; next <= history.size(); ++next) {
    const bool is_past = next < history.size();
    order.GoOnWith(LeftBy(order, history[next - 1]), StepsIn(history.subspan(next - 1, 1)),
                   is_past ? OptionsOfStage(options, history[next]) : OptionsToGoOn(options),
                   is_past ? kept_of(history[next]) : kept);
  }
  return order;
}

Deliveries::Deliveries(const Order& order) : order_(order) {
  if (const uint64_t steps = order.steps(); steps > 0) {
    stretch_ = {order.PlacesAt(0).begin, order.PlacesAt(steps - 1).end};
    if (order.options().shuffle == Shuffle::kBlocks) {
      windows_ = BegunWindows(order, steps);
    }
  }
}

const BegunWindow& Deliveries::WindowAt(uint64_t place) const {
  return *std::ranges::upper_bound(windows_, place, {},
                                   [](const BegunWindow& window) { return window.places.end; });
}

uint64_t Deliveries::PlaceOf(uint64_t index) const {
  const uint64_t place = stretch_.begin + index;
  if (windows_.empty()) {
    return place;
  }
  const BegunWindow& window = WindowAt(place);
  uint32_t offset = 0;
  window.Shuffled(order_).Fill(static_cast<uint32_t>(place - window.places.begin), {&offset, 1});
  return window.places.begin + offset;
}

std::optional<uint64_t> Deliveries::IndexOf(uint64_t place) const {
  if (place < stretch_.begin || place >= stretch_.end) {
    return std::nullopt;
  }
  if (!windows_.empty()) {
    const BegunWindow& window = WindowAt(place);
    std::vector<uint32_t> offsets(window.places.size());
    window.Shuffled(order_).Fill(0, offsets);
    place = window.places.begin +
            (std::ranges::find(offsets, place - window.places.begin) - offsets.begin());
  }
  return place - stretch_.begin;
}

void Deliveries::Remove(uint64_t count, std::span<const uint64_t> later,
                        Remainder::Builder& left) const {
  const uint64_t end = stretch_.begin + count;
  if (windows_.empty()) {
    left.Remove({stretch_.begin, end});
    for (const uint64_t index : later) {
      left.Remove({stretch_.begin + index, stretch_.begin + index + 1});
    }
  }
  for (const BegunWindow& window : windows_) {
    const Places places = window.places;
    std::vector<uint32_t> inside;
    for (; !later.empty() && stretch_.begin + later[0] < places.end; later = later.subspan(1)) {
      inside.push_back(static_cast<uint32_t>(stretch_.begin + later[0] - places.begin));
    }
    RemoveFromWindow(order_, {places, std::clamp(end, places.begin, places.end) - places.begin},
                     inside, left);
  }
}

}  // namespace pqfeed
