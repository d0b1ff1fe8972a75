#include "loader/order.h"

#include <algorithm>

#include "base/checked.h"

namespace pqfeed {
namespace {

constexpr uint64_t kMostRanks = uint64_t{1} << 20;
constexpr uint64_t kLargestBatch = uint64_t{1} << 31;
constexpr uint64_t kMostPlaces = uint64_t{1} << 62;

void CheckOptions(const DatasetInfo& dataset, const LoaderOptions& options) {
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
  if (!options.wrap_around) {
    return;
  }
  const uint64_t most_steps = kMostPlaces / (options.batch_size * options.world_size);
  if (options.max_steps == 0 || options.max_steps > most_steps) {
    Fail(ErrorKind::kUsage, "going round the dataset needs from 1 to ", most_steps, " steps");
  }
  if (dataset.rows == 0) {
    Fail(ErrorKind::kUsage, "cannot go round a dataset that has no samples");
  }
}

bool FilesAreEqual(const DatasetInfo& dataset) {
  return std::ranges::all_of(
      dataset.files, [&](const DataFile& file) { return file.rows == dataset.files[0].rows; });
}

}  // namespace

Order::Order(const DatasetInfo& dataset, const LoaderOptions& options)
    : dataset_(dataset), options_(options) {
  CheckOptions(dataset, options);
  if (options.shuffle == Shuffle::kFiles) {
    deal_.emplace(dataset.files.size(), options.world_size, options.seed,
                  options.seed_change_epoch);
    if (deal_->files_per_rank() > 0 && FilesAreEqual(dataset)) {
      dealt_rows_ = deal_->files_per_rank() * dataset.files[0].rows;
    }
  }
  const uint64_t rank_rows = dealt_rows_ > 0 ? dealt_rows_ : dataset.rows / options.world_size;
  full_steps_ = rank_rows / options.batch_size;
  wraps_ = options.wrap_around && options.max_steps > full_steps_;
  places_ = PlacesOf(options.rank);
  steps_ = StepsIn(places_);
  dropped_ = CountDropped();
  SetEpoch(1);
}

Order::Places Order::PlacesOf(uint64_t rank) const {
  const uint64_t rows = dataset_.rows;
  const uint64_t batch = options_.batch_size;
  const uint64_t ranks = options_.world_size;
  Places places{.first = Share(rows, rank, ranks), .stride = batch};
  if (options_.shuffle == Shuffle::kSamples) {
    places = {.first = rank * batch, .stride = ranks * batch};
  }
  if (wraps_) {
    places.end = places.first + options_.max_steps * places.stride;
    return places;
  }
  if (!options_.drop_last && !options_.wrap_around) {
    places.end = options_.shuffle == Shuffle::kSamples ? rows : Share(rows, rank + 1, ranks);
    return places;
  }
  if (dealt_rows_ > 0) {
    places.first = rank * dealt_rows_;
  } else if (options_.shuffle != Shuffle::kSamples) {
    // DLIO rounds the stretch up, even where that leaves the last rank a batch short.
    const uint64_t rounded_up = CeilDiv(rows, ranks);
    const bool fits = (ranks - 1) * rounded_up + full_steps_ * batch <= rows;
    places.first = rank * (fits ? rounded_up : rows / ranks);
  }
  places.end = places.first + full_steps_ * places.stride;
  return places;
}

uint64_t Order::StepsIn(const Places& places) const {
  const uint64_t steps =
      places.first < places.end ? CeilDiv(places.end - places.first, places.stride) : 0;
  return options_.max_steps == 0 ? steps : std::min(steps, options_.max_steps);
}

uint64_t Order::CountDropped() const {
  uint64_t given = 0;
  for (uint64_t rank = 0; rank < options_.world_size; ++rank) {
    const Places places = PlacesOf(rank);
    if (const uint64_t steps = StepsIn(places); steps > 0) {
      const uint64_t last = places.first + (steps - 1) * places.stride;
      given += (steps - 1) * options_.batch_size +
               std::min<uint64_t>(options_.batch_size, places.end - last);
    }
  }
  return dataset_.rows - std::min(given, dataset_.rows);
}

void Order::SetEpoch(uint64_t epoch) {
  if (epoch == 0) {
    Fail(ErrorKind::kUsage, "epochs count from 1");
  }
  if (epoch == epoch_) {
    return;
  }
  if (options_.shuffle == Shuffle::kSamples) {
    // Not seed + epoch: seed 1 would then repeat seed 0 an epoch later.
    const uint64_t key = MixBits(MixBits(options_.seed) ^ (options_.seed_change_epoch ? epoch : 1));
    permutation_ = Permutation(dataset_.rows, key);
  } else if (deal_) {
    file_line_ = deal_->Files(epoch);
    file_ends_.clear();
    uint64_t end = 0;
    for (const size_t file : file_line_) {
      end += dataset_.files[file].rows;
      file_ends_.push_back(end);
    }
  }
  epoch_ = epoch;
}

void Order::Ids(uint64_t step, std::vector<uint64_t>& ids) const {
  if (step >= steps_) {
    Fail(ErrorKind::kUsage, "there is no step ", step, ": the epoch has ", steps_);
  }
  const uint64_t start = places_.first + step * places_.stride;
  const uint64_t size = std::min<uint64_t>(options_.batch_size, places_.end - start);
  ids.clear();
  ids.reserve(size);
  for (uint64_t place = start % dataset_.rows; ids.size() < size; place = 0) {
    const uint64_t count = std::min(size - ids.size(), dataset_.rows - place);
    if (deal_) {
      AppendFromFiles(place, count, ids);
      continue;
    }
    for (uint64_t i = place; i < place + count; ++i) {
      ids.push_back(options_.shuffle == Shuffle::kSamples ? permutation_[i] : i);
    }
  }
}

void Order::AppendFromFiles(uint64_t place, uint64_t count, std::vector<uint64_t>& ids) const {
  size_t index = std::ranges::upper_bound(file_ends_, place) - file_ends_.begin();
  for (const uint64_t end = place + count; place < end; ++index) {
    const DataFile& file = dataset_.files[file_line_[index]];
    const uint64_t file_start = file_ends_[index] - file.rows;
    for (; place < std::min(end, file_ends_[index]); ++place) {
      ids.push_back(file.first_id + (place - file_start));
    }
  }
}

}  // namespace pqfeed
