#include "plan/order.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {
namespace {

constexpr uint64_t kMostRanks = uint64_t{1} << 20;
constexpr uint64_t kLargestBatch = uint64_t{1} << 31;
constexpr uint64_t kMostPlaces = uint64_t{1} << 62;

bool FilesAreEqual(const DatasetInfo& dataset) {
  return std::ranges::all_of(
      dataset.files, [&](const DataFile& file) { return file.rows == dataset.files[0].rows; });
}

}  // namespace

void CheckOptions(uint64_t rows, const LoaderOptions& options) {
  if (options.batch_size == 0 || options.batch_size > kLargestBatch) {
    Fail(ErrorKind::kUsage, "the batch size must be from 1 to ", kLargestBatch, ", not ",
         options.batch_size);
  }
  if (options.world_size == 0 || options.world_size > kMostRanks) {
    Fail(ErrorKind::kUsage, "the number of ranks must be from 1 to ", kMostRanks, ", not ",
         options.world_size);
  }
  if (options.rank >= options.world_size) {
    Fail(ErrorKind::kUsage, "there is no rank ", options.rank, " among ", options.world_size,
         ": ranks count from 0");
  }
  if (options.stride == 0 || options.turn_steps == 0 ||
      options.turn_steps > kMostPlaces / options.stride) {
    Fail(ErrorKind::kUsage, "the stride and the steps in a turn must be at least 1, and their ",
         "product at most ", kMostPlaces);
  }
  if (!options.wrap_around) {
    return;
  }
  if (options.even_steps) {
    Fail(ErrorKind::kUsage,
         "even_steps gives every sample once, so it cannot go round the dataset");
  }
  const uint64_t most_steps = kMostPlaces / (options.batch_size * options.world_size);
  if (options.max_steps == 0 || options.max_steps > most_steps) {
    Fail(ErrorKind::kUsage, "going round the dataset needs from 1 to ", most_steps, " steps");
  }
  if (rows == 0) {
    Fail(ErrorKind::kUsage, "cannot go round a dataset that has no samples");
  }
}

void RefuseEmptyEpoch(uint64_t rows, const LoaderOptions& options) {
  if (rows == 0) {
    Fail(ErrorKind::kUsage, "an epoch would have no steps: the dataset has no samples");
  }
  Fail(ErrorKind::kUsage, "an epoch would have no steps: ", rows, " samples make no full batch of ",
       options.batch_size,
       options.world_size > 1 ? Cat(" for each of ", options.world_size, " ranks") : "",
       "; use a smaller batch, or even_steps in place of drop_last");
}

LoaderOptions WithDefaults(LoaderOptions options) {
  if (!options.drop_last && !options.even_steps && options.world_size > 1 && !options.wrap_around) {
    options.even_steps = options.shuffle == Shuffle::kNone || options.shuffle == Shuffle::kFiles;
  }
  options.drop_last = !options.even_steps && options.drop_last.value_or(options.world_size > 1);
  return options;
}

Order::Order(const DatasetInfo& dataset, const LoaderOptions& wanted, const Kept& kept)
    : dataset_(dataset),
      options_(WithDefaults(wanted)),
      inherited_(kept.inherited),
      samples_(dataset, wanted.subset,
               wanted.shuffle == Shuffle::kFiles || wanted.shuffle == Shuffle::kBlocks,
               wanted.selection),
      rows_(samples_.size()),
      length_(kept.quota.value_or(rows_)),
      is_in_mix_(kept.quota.has_value()) {
  const LoaderOptions& options = options_;
  CheckOptions(rows_, options);
  const size_t files = dataset.files.size();
  const bool drops_files = options.shuffle == Shuffle::kFiles && files > options.world_size &&
                           files % options.world_size != 0 &&
                           (options.drop_last == true || options.wrap_around);
  options_.dlio_order &= drops_files;
  if (options.shuffle == Shuffle::kFiles) {
    const bool as_dlio = !is_in_mix_ && (options.dlio_order || !drops_files);
    file_shuffle_.emplace(files, as_dlio ? options.world_size : 1, options.seed,
                          options.seed_change_epoch);
    if (as_dlio && FilesAreEqual(dataset) && samples_.whole() && files > 0) {
      assigned_rows_ = file_shuffle_->files_per_rank() * dataset.files[0].rows;
    }
  }
  ShareOut(kept);
  if (options.shuffle == Shuffle::kBlocks) {
    blocks_ = CutIntoBlocks(dataset, samples_, block_sizes_.block_rows);
  }
  if (most_steps_ == 0 && !wanted.dlio_order && !is_in_mix_) {
    RefuseEmptyEpoch(rows_, options);
  }
  SetEpoch(1);
}

void Order::GoOnWith(Remainder left, uint64_t steps_taken, const LoaderOptions& wanted,
                     const Kept& kept) {
  options_ = WithDefaults(wanted);
  options_.dlio_order = inherited_ = false;
  CheckOptions(rows_, options_);
  length_ = left.size();
  assigned_rows_ = 0;
  earlier_steps_ += steps_taken;
  remainders_.insert(remainders_.begin(), std::make_shared<Remainder>(std::move(left)));
  ShareOut(kept);
}

void Order::SetRank(uint64_t rank) {
  options_.rank = rank;
  share_ = ShareOf(rank);
  steps_ = Capped(share_.steps);
}

void Order::ShareOut(const Kept& kept) {
  const LoaderOptions& options = options_;
  if (options.shuffle == Shuffle::kBlocks) {
    block_sizes_ =
        kept.block_sizes ? *kept.block_sizes : ChooseBlockSizes(dataset_, rows_, options);
  }
  dealt_before_ = kept.dealt_before;
  const uint64_t rank_rows = assigned_rows_ > 0 ? assigned_rows_ : length_ / options.world_size;
  full_steps_ = rank_rows / options.batch_size;
  wraps_ = options.wrap_around && options.max_steps > full_steps_;
  SetRank(options.rank);

  uint64_t given = 0;
  most_steps_ = 0;
  for (uint64_t rank = 0; rank < options.world_size; ++rank) {
    const RankShare share = ShareOf(rank);
    given += SamplesIn(share);
    most_steps_ = std::max(most_steps_, Capped(share.steps));
  }
  dropped_ = length_ - std::min(given, length_);
}

uint64_t Order::SamplesIn(const RankShare& share) const {
  const uint64_t steps = Capped(share.steps);
  if (steps <= share.turns) {
    return steps * options_.batch_size;
  }
  return share.turns * options_.batch_size + PlacesAt(share, steps - 1).end - share.first -
         (steps - 1) * (share.stride - options_.batch_size);
}

Order::RankShare Order::ShareOf(uint64_t rank) const {
  const uint64_t batch = options_.batch_size;
  const uint64_t ranks = options_.world_size;
  if (is_in_mix_) {
    const auto first = [&](uint64_t of) {
      return DealtBelow(dealt_before_ + length_, of, ranks) - DealtBelow(dealt_before_, of, ranks);
    };
    return {first(rank), batch, first(rank + 1), CeilDiv(first(rank + 1) - first(rank), batch)};
  }
  RankShare share{.first = Share(length_, rank, ranks), .stride = batch};
  if (options_.even_steps) {
    share.steps = CeilDiv(CeilDiv(length_, ranks), batch);
    share.turns = steps_in_turns();
    share.first_turn = rank * batch;
    const uint64_t before = share.turns * ranks * batch;
    share.first = before + Share(length_ - before, rank, ranks);
    share.end = before + Share(length_ - before, rank + 1, ranks);
    return share;
  }
  if (options_.shuffle == Shuffle::kSamples) {
    share = {.first = rank * batch, .stride = ranks * batch};
  }
  if (wraps_) {
    share.end = share.first + options_.max_steps * share.stride;
  } else if (options_.drop_last == false && !options_.wrap_around) {
    share.end = options_.shuffle == Shuffle::kSamples ? length_ : Share(length_, rank + 1, ranks);
  } else {
    if (assigned_rows_ > 0) {
      share.first = rank * assigned_rows_;
    } else if (options_.shuffle != Shuffle::kSamples) {
      // DLIO rounds the stretch up, even where that leaves the last rank a batch short.
      const uint64_t rounded_up = CeilDiv(length_, ranks);
      const bool fits = (ranks - 1) * rounded_up + full_steps_ * batch <= length_;
      share.first = rank * (fits ? rounded_up : length_ / ranks);
    }
    share.end = share.first + full_steps_ * share.stride;
  }
  share.steps = share.first < share.end ? CeilDiv(share.end - share.first, share.stride) : 0;
  return share;
}

uint64_t Order::steps_in_turns() const {
  if (options_.shuffle != Shuffle::kSamples || is_in_mix_ ||
      (options_.even_steps && remainders_.empty())) {
    return 0;
  }
  const uint64_t steps = CeilDiv(length_, options_.world_size * options_.batch_size);
  return options_.even_steps ? steps - std::min<uint64_t>(steps, 2) : full_steps_;
}

uint64_t Order::Capped(uint64_t steps) const {
  return options_.max_steps == 0
             ? steps
             : std::min(steps, options_.max_steps - std::min(options_.max_steps, earlier_steps_));
}

Places Order::PlacesAt(const RankShare& share, uint64_t step) const {
  if (step < share.turns) {
    const uint64_t begin = share.first_turn + step * options_.world_size * options_.batch_size;
    return {begin, begin + options_.batch_size};
  }
  if (options_.even_steps) {
    const auto end = [&](uint64_t taken) {
      return share.first + EvenStepEnd(share.end - share.first, share.steps - share.turns,
                                       options_.batch_size, taken - share.turns);
    };
    return {end(step), end(step + 1)};
  }
  const uint64_t begin = share.first + step * share.stride;
  return {std::min(begin, share.end), std::min(begin + options_.batch_size, share.end)};
}

size_t Order::batch_rows() const {
  return options_.wrap_around ? options_.batch_size
                              : std::clamp<uint64_t>(length_, 1, options_.batch_size);
}

void Order::SetEpoch(uint64_t epoch) {
  if (epoch == 0) {
    Fail(ErrorKind::kUsage, "epochs count from 1");
  }
  if (epoch == epoch_) {
    return;
  }
  // Not seed + epoch: seed 1 would then repeat seed 0 an epoch later.
  key_ = MixBits(MixBits(options_.seed) ^ (options_.seed_change_epoch ? epoch : 1));
  const auto files = file_shuffle_ ? file_shuffle_->Files(epoch) : std::span<const size_t>();
  segments_.clear();
  switch (options_.shuffle) {
    case Shuffle::kNone:
      AddSegment({0, rows_});
      break;
    case Shuffle::kFiles:
      for (const size_t index : files) {
        const DataFile& file = dataset_.files[index];
        AddSegment(
            {samples_.CountBelow(file.first_id), samples_.CountBelow(file.first_id + file.rows)});
      }
      break;
    case Shuffle::kSamples:
      permutation_ = Permutation(rows_, key_);
      break;
    case Shuffle::kBlocks:
      for (const size_t index : SpreadOrder(blocks_.size(), key_)) {
        AddSegment(blocks_[index]);
      }
      break;
  }
  epoch_ = epoch;
}

void Order::AddSegment(IdRange positions) {
  if (positions.begin < positions.end) {
    const uint64_t place = segments_.empty() ? 0 : segments_.back().place_end;
    segments_.push_back({place + (positions.end - positions.begin), positions.end});
  }
}

IdRange Order::PositionsFrom(Places places) const {
  for (const auto& remainder : remainders_) {
    places = remainder->PlacesOf(places);
  }
  uint64_t place = places.begin < rows_ ? places.begin : places.begin % rows_;
  // A shuffled source of a mix comes in another order each time round, or ranks that are whole
  // rounds apart would get the same rows at once.
  if (is_in_mix_ && places.begin >= rows_ && options_.shuffle != Shuffle::kNone) {
    places.end = std::min(places.end, places.begin + rows_ - place);
    place = options_.shuffle == Shuffle::kSamples ? permutation_[place] : place;
    place = (place + MixBits(places.begin / rows_) % rows_) % rows_;
  }
  if (options_.shuffle == Shuffle::kSamples) {
    const uint64_t position = permutation_[place];
    return {position, position + 1};
  }
  const Segment& segment = *std::ranges::upper_bound(segments_, place, {}, &Segment::place_end);
  const uint64_t left = segment.place_end - place;
  const uint64_t first = segment.position_end - left;
  return {first, first + std::min(left, places.size())};
}

uint64_t Order::PositionAt(uint64_t place) const { return PositionsFrom({place, place + 1}).begin; }

void Order::AppendIds(Places places, std::vector<IdRange>& ids) const {
  while (places.size() > 0) {
    const IdRange positions = PositionsFrom(places);
    samples_.AppendIds(positions, ids);
    places.begin += positions.size();
  }
}

void Order::Ids(uint64_t step, std::vector<uint64_t>& ids) const {
  if (step >= steps_) {
    Fail(ErrorKind::kUsage, "there is no step ", step, ": the epoch has ", steps_);
  }
  ids.clear();
  const Places places = PlacesAt(step);
  for (uint64_t place = places.begin; place < places.end; ++place) {
    ids.push_back(samples_[PositionAt(place)]);
  }
}

}  // namespace pqfeed
