#include "plan/mix_order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "base/units.h"
#include "plan/grouping.h"
#include "plan/row_layout.h"
#include "plan/stages.h"
#include "plan/state.h"

namespace pqfeed {

namespace {

/// A chunk is still in the processor's cache when its rows are copied into steps. Saved states
/// depend on both.
constexpr uint64_t kChunkBytes = 512 * kKiB;
constexpr uint64_t kMostChunkRows = 4096;
constexpr uint64_t kLongestSequence = uint64_t{1} << 30;

void CheckRecipe(const LoaderOptions& options) {
  CheckOptions(1, options);
  if (options.wrap_around || options.dlio_order) {
    Fail(ErrorKind::kUsage, "wrap_around and dlio_order do not go with a mix, packing or buckets");
  }
  if (options.pack && options.bucket) {
    Fail(ErrorKind::kUsage,
         "packed sequences all have one length, so use packing or buckets, not both");
  }
  if (options.bucket && options.bucket->max_tokens == 0) {
    Fail(ErrorKind::kUsage, "a bucket needs max_tokens of at least 1");
  }
  if (!options.pack) {
    return;
  }
  const PackOptions& pack = *options.pack;
  if (pack.columns.empty() || pack.length == 0 || pack.length > kLongestSequence) {
    Fail(ErrorKind::kUsage, "packing needs a column, and a length from 1 to ", kLongestSequence);
  }
  for (const PackedColumn& column : pack.columns) {
    if (column.separator.has_value() != pack.columns[0].separator.has_value()) {
      Fail(ErrorKind::kUsage, "either all packed columns have a separator, or none has");
    }
  }
}

/// Those that are read, with weights that add up to 1.
std::vector<size_t> SourcesToRead(const Mixture& mix, std::vector<double>& weights) {
  constexpr double kLeastShare = 1e-200;
  std::vector<size_t> sources;
  for (size_t source = 0; source < mix.sources.size(); ++source) {
    const double weight = mix.sources[source].weight;
    if (!std::isfinite(weight) || weight < 0) {
      Fail(ErrorKind::kUsage, "the weight of source ", source, " must be a number of at least 0");
    }
    if (weight > 0) {
      sources.push_back(source);
      weights.push_back(weight);
    }
  }
  if (sources.empty()) {
    Fail(ErrorKind::kUsage, "a mix needs a source with a weight above 0");
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) {
    weight = std::max(weight / total, kLeastShare);
  }
  return sources;
}

/// Shares of values go by a source's mean length, so the rows that a rank mixes at a time must have
/// that mean. Makes the blocks small enough for it, or throws kUsage.
void EvenOutLengths(const MixSource& from, size_t source, uint64_t rows,
                    const LoaderOptions& options, Order::Kept& kept) {
  constexpr double kWantedUnevenness = 0.05;
  constexpr double kMostUnevenness = 0.2;
  if (options.shuffle == Shuffle::kSamples || from.unevenness <= kWantedUnevenness) {
    return;
  }
  double blocks = 1;
  if (auto& sizes = kept.block_sizes) {
    const auto mixed = static_cast<double>(
        std::min(sizes->window_rows, CeilDiv(kept.quota.value_or(rows), options.world_size)));
    const auto wanted =
        static_cast<uint64_t>(mixed * std::pow(kWantedUnevenness / from.unevenness, 2));
    sizes->block_rows = std::clamp(wanted, CeilDiv(rows, kMostBlocks), sizes->block_rows);
    const uint64_t block_rows = std::min(sizes->block_rows, from.reader->dataset().max_group_rows);
    blocks = block_rows == 1 ? HUGE_VAL : mixed / static_cast<double>(block_rows);
  }
  if (from.unevenness / std::sqrt(std::max(blocks, 1.0)) > kMostUnevenness) {
    Fail(ErrorKind::kUsage, "the shares by a column's values cannot be kept: the mean length in ",
         "source ", source, " differs by ", std::lround(100 * from.unevenness),
         "% from one run of rows to another; use ",
         kept.block_sizes ? "a larger window" : "the \"blocks\" shuffle",
         " or the exact shuffle, or mix by rows");
  }
}

class RunningHash {
 public:
  void Add(uint64_t value) { hash_ = MixBits(hash_ ^ value); }
  void Add(const std::string& text) {
    Add(text.size());
    for (const char letter : text) {
      Add(static_cast<unsigned char>(letter));
    }
  }
  uint64_t value() const { return std::max<uint64_t>(hash_, 1); }

 private:
  uint64_t hash_ = 0;
};

}  // namespace

bool IsRecipe(const Mixture& mix, const LoaderOptions& options) {
  return mix.sources.size() != 1 || !(mix.sources[0].weight > 0) || !mix.source_column.empty() ||
         RanksMoveApart(options);
}

MixOrder::MixOrder(const Mixture& mix, const LoaderOptions& wanted, uint64_t epoch,
                   std::span<const Stage> history) {
  const auto options_of = [&](size_t stage) {
    if (stage < history.size()) {
      return OptionsOfStage(wanted, history[stage]);
    }
    return history.empty() ? wanted : OptionsToGoOn(wanted);
  };
  SetOptions(options_of(0));
  const std::vector<size_t> sources = SourcesToRead(mix, weights_);
  std::vector<uint64_t> sizes;
  for (const size_t source : sources) {
    sizes.push_back(Samples(mix.sources[source]).size());
    if (sizes.back() == 0) {
      Fail(ErrorKind::kUsage, "source ", source,
           " has no samples; leave it out, or give it the weight 0");
    }
  }
  const std::vector<uint64_t> quotas = Quotas(sizes, weights_, mix.stop);

  RunningHash datasets;
  std::vector<std::string> hub_commits;
  RunningHash subsets;
  RunningHash recipe;
  lanes_.reserve(sources.size());
  for (size_t lane = 0; lane < sources.size(); ++lane) {
    const MixSource& from = mix.sources[sources[lane]];
    const DatasetInfo& dataset = from.reader->dataset();
    // A source with much of the work may use all threads.
    const double threads = 2 * weights_[lane] * static_cast<double>(wanted.workers);
    LoaderOptions own{
        .shuffle = wanted.shuffle,
        .seed = sources[lane] == 0 ? wanted.seed : MixBits(wanted.seed ^ MixBits(sources[lane])),
        .seed_change_epoch = wanted.seed_change_epoch,
        .drop_last = false,
        .workers = std::min(static_cast<size_t>(std::ceil(threads)), wanted.workers),
        .prefetch = std::min<size_t>(wanted.prefetch, 2),
        .on_samples = wanted.on_samples,
        .window_bytes = wanted.window_bytes == 0 ? 0 : CeilDiv(wanted.window_bytes, sources.size()),
        .subset = from.subset,
        .selection = from.selection};
    Order::Kept kept = KeptOf(dataset, sizes[lane], own);
    kept.quota = quotas[lane];
    if (sources.size() > 1) {
      EvenOutLengths(from, sources[lane], sizes[lane], own, kept);
    }
    lanes_.push_back({sources[lane], Order(dataset, own, kept), {}});
    lanes_.back().order.SetEpoch(epoch);
    rows_ += quotas[lane];
    unreached_ += sizes[lane] - std::min(sizes[lane], quotas[lane]);

    const LoaderState state = InitialState(lanes_.back().order);
    datasets.Add(state.dataset);
    hub_commits.insert(hub_commits.end(), state.hub_commits.begin(), state.hub_commits.end());
    subsets.Add(state.subset);
    recipe.Add(sources[lane]);
    recipe.Add(std::bit_cast<uint64_t>(weights_[lane]));
    recipe.Add(quotas[lane]);
    recipe.Add(state.window_rows);
  }
  for (size_t stage = 0; stage < history.size(); ++stage) {
    GoOnAfter(history[stage], options_of(stage + 1));
  }
  if (wanted.max_steps > 0) {
    cap_ = wanted.max_steps - std::min(wanted.max_steps, StepsIn(history));
  }
  if (history.empty() && most_steps() == 0) {
    RefuseEmptyEpoch(rows_, options_);
  }

  if (const auto& pack = wanted.pack) {
    recipe.Add(pack->length);
    recipe.Add(static_cast<uint64_t>(pack->strategy));
    recipe.Add(pack->columns[0].name);
    recipe.Add(pack->columns[0].separator ? 1 : 0);
  } else if (wanted.bucket) {
    recipe.Add(wanted.bucket->column);
    recipe.Add(wanted.seed);
    recipe.Add(MostPoolRows(*this));
  }
  start_ = {.dataset = datasets.value(),
            .shuffle = wanted.shuffle,
            .seed = wanted.seed,
            .seed_change_epoch = wanted.seed_change_epoch,
            .drop_last = options_.drop_last == true,
            .batch_size = wanted.batch_size,
            .world_size = wanted.world_size,
            .epoch = epoch,
            .subset = subsets.value(),
            .even_steps = options_.even_steps,
            .rank = wanted.rank,
            .history = {history.begin(), history.end()},
            .recipe = recipe.value(),
            .max_tokens = wanted.bucket ? wanted.bucket->max_tokens : 0,
            .hub_commits = std::move(hub_commits)};
}

void MixOrder::SetOptions(const LoaderOptions& wanted) {
  CheckRecipe(wanted);
  options_ = WithDefaults(wanted);
  if (RanksMoveApart(wanted)) {
    options_.drop_last = wanted.pack && wanted.drop_last == true && !wanted.even_steps;
    options_.even_steps = false;
  }
}

Order::Kept MixOrder::KeptOf(const DatasetInfo& dataset, uint64_t rows,
                             LoaderOptions& options) const {
  const uint64_t bytes = options.shuffle == Shuffle::kBlocks
                             ? std::min(kChunkBytes, options.window_bytes / 8)
                             : kChunkBytes;
  options.batch_size = std::clamp<uint64_t>(bytes / WindowRowBytes(dataset), 1, kMostChunkRows);
  options.rank = options_.rank;
  options.world_size = options_.world_size;
  Order::Kept kept{.dealt_before = rows_};
  if (options.shuffle == Shuffle::kBlocks) {
    // The epoch may end within a source, and must then not have had one end of it every time.
    kept.block_sizes = ChooseBlockSizes(dataset, rows, options);
    kept.block_sizes->block_rows = std::min(kept.block_sizes->block_rows, CeilDiv(rows, 16));
  }
  return kept;
}

void MixOrder::GoOnAfter(const Stage& stage, const LoaderOptions& next) {
  std::vector<Remainder::Builder> left(lanes_.size());
  for (uint64_t rank = 0; rank < stage.world_size; ++rank) {
    SetRank(rank);
    const Bookmark& end = EndOf(stage, rank);
    Schedule rows = schedule();
    rows.Seek(RanksMoveApart(options_) ? end.row : RowsBefore(end.step));
    const Schedule at_end = rows;
    std::vector<std::vector<uint64_t>> later(lanes_.size());
    for (uint64_t offset = 0; offset < 8 * end.taken.size() && rows.position() < rows.size();
         ++offset, rows.Advance()) {
      if (IsTaken(end, offset)) {
        later[rows.source()].push_back(rows.taken(rows.source()));
      }
    }
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      const Deliveries deliveries(lanes_[lane].order);
      deliveries.Remove(at_end.taken(lane), later[lane], left[lane]);
      if (options_.pack && end.offset > 0 && at_end.position() < at_end.size() &&
          at_end.source() == lane) {
        lanes_[lane].cuts[deliveries.PlaceOf(at_end.taken(lane))] = end.offset;
      }
    }
  }

  const bool has_ended = HasEnded(stage, UncappedSteps(0));
  SetOptions(next);
  rows_ = 0;
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    auto& [source, order, cuts] = lanes_[lane];
    Remainder remainder = has_ended ? Remainder() : left[lane].Build(order.length());
    for (const auto& [place, tokens] : std::exchange(cuts, {})) {
      if (const auto index = remainder.IndexOf(place)) {
        cuts[*index] = tokens;
      }
    }
    LoaderOptions own = order.options();
    const Order::Kept kept = KeptOf(order.dataset(), order.rows(), own);
    order.GoOnWith(std::move(remainder), 0, own, kept);
    rows_ += order.length();
  }
}

void MixOrder::SetRank(uint64_t rank) {
  start_.rank = options_.rank = rank;
  for (Lane& lane : lanes_) {
    lane.order.SetRank(rank);
  }
}

void MixOrder::SetEpoch(uint64_t epoch) {
  start_.epoch = epoch;
  for (Lane& lane : lanes_) {
    lane.order.SetEpoch(epoch);
  }
}

Schedule MixOrder::schedule() const {
  std::vector<uint64_t> rows;
  rows.reserve(lanes_.size());
  for (const Lane& lane : lanes_) {
    rows.push_back(lane.order.given_samples());
  }
  return {std::move(rows), weights_};
}

std::map<uint64_t, uint64_t> MixOrder::CutsOf(size_t lane) const {
  std::map<uint64_t, uint64_t> cuts;
  const Deliveries deliveries(lanes_[lane].order);
  for (const auto& [place, tokens] : lanes_[lane].cuts) {
    if (const auto index = deliveries.IndexOf(place)) {
      cuts[*index] = tokens;
    }
  }
  return cuts;
}

uint64_t MixOrder::RowsOf(uint64_t rank) const {
  return DealtBelow(rows_, rank + 1, options_.world_size) -
         DealtBelow(rows_, rank, options_.world_size);
}

uint64_t MixOrder::UncappedSteps(uint64_t rank) const {
  if (RanksMoveApart(options_)) {
    return rows_ == 0 ? 0 : Loader::kUnknownSteps;
  }
  return options_.drop_last == true
             ? rows_ / options_.world_size / options_.batch_size
             : CeilDiv(RowsOf(options_.even_steps ? 0 : rank), options_.batch_size);
}

uint64_t MixOrder::RowsBefore(uint64_t rank, uint64_t step) const {
  if (RanksMoveApart(options_)) {
    return RowsOf(rank);
  }
  const uint64_t steps = UncappedSteps(rank);
  return EvenStepEnd(RowsOf(rank), steps, options_.batch_size, std::min(step, steps));
}

uint64_t MixOrder::dropped_samples() const {
  uint64_t dropped = unreached_ + rows_;
  for (uint64_t rank = 0; rank < options_.world_size; ++rank) {
    dropped -= RowsBefore(rank, cap_);
  }
  return dropped;
}

}  // namespace pqfeed
