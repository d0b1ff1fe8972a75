#include "engine/sources.h"

#include <algorithm>

#include "base/checked.h"
#include "batch/composition.h"
#include "engine/recipe_producer.h"
#include "engine/row_source.h"
#include "plan/state.h"

namespace pqfeed {

namespace {

constexpr size_t kMostWorkers = 1024;
constexpr size_t kMostPrefetch = 65536;

double MeanLength(const MixSource& source, size_t column) {
  constexpr uint64_t kRuns = 64;
  const DatasetInfo& dataset = source.reader->dataset();
  const Samples samples(dataset, source.subset, false, source.selection);
  const uint64_t run_rows = std::clamp<uint64_t>(kMiB / (dataset.sample_bytes + 1), 1, 256);
  const std::unique_ptr<Batch> batch = source.reader->NewBatch(run_rows);
  uint64_t rows = 0;
  uint64_t values = 0;
  for (uint64_t run = 0; run < kRuns; ++run) {
    const uint64_t first = Share(samples.size(), run, kRuns);
    std::vector<uint64_t> ids(std::min(run_rows, Share(samples.size(), run + 1, kRuns) - first));
    for (size_t row = 0; row < ids.size(); ++row) {
      ids[row] = samples[first + row];
    }
    source.reader->Read(ids, *batch);
    const ColumnRows lists(*batch, column);
    for (size_t row = 0; row < ids.size(); ++row) {
      values += lists.LengthOf(row);
    }
    rows += ids.size();
  }
  return rows == 0 ? 1 : static_cast<double>(values) / static_cast<double>(rows);
}

}  // namespace

Mixture WeighedByRows(Mixture mix) {
  for (size_t index = 0; index < mix.sources.size() && !mix.by.empty(); ++index) {
    if (MixSource& source = mix.sources[index]; source.weight > 0) {
      const double length = MeanLength(source, ListColumnOfSource(mix, index, mix.by));
      if (length == 0) {
        Fail(ErrorKind::kUsage, "source ", index, " has no values in column '", mix.by,
             "'; leave it out, or give it the weight 0");
      }
      source.weight /= length;
    }
  }
  mix.by.clear();
  return mix;
}

LoaderOptions CheckedFor(const Mixture& mix, LoaderOptions options) {
  if (mix.sources.empty() ||
      std::ranges::any_of(mix.sources, [](const MixSource& source) { return !source.reader; })) {
    Fail(ErrorKind::kUsage, "a loader needs a reader");
  }
  if (options.workers == 0) {
    options.workers = RowSource::Of(*mix.sources[0].reader).DefaultWorkers();
  }
  if (options.workers > kMostWorkers) {
    Fail(ErrorKind::kUsage, "the number of workers must be from 1 to ", kMostWorkers, ", not ",
         options.workers);
  }
  if (options.prefetch > kMostPrefetch) {
    Fail(ErrorKind::kUsage, "at most ", kMostPrefetch, " batches can be read ahead, not ",
         options.prefetch);
  }
  return options;
}

uint64_t JoinHashesOfPages(std::span<const uint64_t> hashes) {
  uint64_t joined = 0;
  for (const uint64_t hash : hashes) {
    if (hash == 0) {
      return 0;
    }
    joined = joined == 0 ? hash : std::max<uint64_t>(MixBits(joined) ^ hash, 1);
  }
  return joined;
}

uint64_t HashOfPages(const Mixture& mix, bool required) {
  std::vector<uint64_t> hashes;
  for (const MixSource& source : mix.sources) {
    if (source.weight > 0) {
      hashes.push_back(RowSource::Of(*source.reader).HashOfPages(required));
    }
  }
  return JoinHashesOfPages(hashes);
}

Cursor CheckAndResume(const Mixture& mix, const LoaderOptions& options,
                      std::span<const LoaderState> saved) {
  const auto check_pages = [&](const LoaderState& state) {
    if (state.pages != 0 && state.pages != HashOfPages(mix, /*required=*/true)) {
      RefuseState(
          "is from another dataset (the files have the same names, sizes and footers, but other ",
          "values, or rows in another order)");
    }
  };
  Cursor cursor = CursorToResume(mix, options, saved, [&](const LoaderState& state) {
    return ReadToBookmark(mix, CheckedFor(mix, options), state);
  });
  std::ranges::for_each(saved, check_pages);
  return cursor;
}

}  // namespace pqfeed
