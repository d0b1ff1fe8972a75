#include "engine/sources.h"

#include <algorithm>

#include "batch/composition.h"
#include "engine/length_sample.h"
#include "engine/recipe_producer.h"
#include "engine/row_source.h"
#include "plan/state.h"

namespace pqfeed {

namespace {

constexpr size_t kMostWorkers = 1024;
constexpr size_t kMostPrefetch = 65536;

}  // namespace

Mixture WeighedByRows(Mixture mix) {
  for (size_t index = 0; index < mix.sources.size() && !mix.by.empty(); ++index) {
    MixSource& source = mix.sources[index];
    if (!(source.weight > 0) || Samples(source).size() == 0) {
      continue;
    }
    const Lengths lengths = SampleLengths(source, ListColumnOfSource(mix, index, mix.by));
    if (lengths.mean == 0) {
      Fail(ErrorKind::kUsage, "source ", index, " has no values in column '", mix.by,
           "'; leave it out, or give it the weight 0");
    }
    source.weight /= lengths.mean;
    source.unevenness = lengths.unevenness;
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
