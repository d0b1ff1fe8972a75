#include "engine/length_sample.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

#include "base/checked.h"
#include "base/units.h"
#include "batch/composition.h"
#include "engine/dataset_reader.h"
#include "plan/samples.h"

namespace pqfeed {

namespace {

constexpr uint64_t kFewestRuns = 64;
constexpr uint64_t kMostRuns = 512;
constexpr uint64_t kRunsAtOnce = 16;
constexpr double kWantedError = 0.02;

/// An analysis of variance of the lengths, within runs and between them.
class LengthMoments {
 public:
  void AddRun(const ColumnRows& lists, Range rows) {
    double sum = 0;
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      const auto length = static_cast<double>(lists.LengthOf(row));
      sum += length;
      empty_ += length == 0 ? 1 : 0;
      squares_ += length * length;
    }
    sum_ += sum;
    run_squares_ += sum * sum / static_cast<double>(rows.size());
    rows_ += static_cast<double>(rows.size());
    ++runs_;
  }

  double mean() const { return sum_ / rows_; }
  double empty_share() const { return empty_ / rows_; }
  bool KnowsMean() const { return std::sqrt(Between() / rows_) < kWantedError * mean(); }

  /// 0 unless the runs differ by ten standard deviations more than their rows explain.
  double Unevenness() const {
    if (runs_ < 2) {
      return 0;
    }
    const double within = std::max(squares_ - run_squares_, 0.0) / (rows_ - runs_);
    const double excess = Between() - within;
    return excess > 10 * within * std::sqrt(2 / (runs_ - 1))
               ? std::sqrt(excess * runs_ / rows_) / mean()
               : 0;
  }

 private:
  double Between() const { return std::max(run_squares_ - sum_ * mean(), 0.0) / (runs_ - 1); }

  double rows_ = 0;
  double runs_ = 0;
  double sum_ = 0;
  double empty_ = 0;
  double squares_ = 0;
  double run_squares_ = 0;
};

/// What the footers say of the mean length of all stored rows.
struct StoredLength {
  /// A list has an entry even if it is empty, and a string four bytes for its length.
  double Mean(const LengthMoments& sample) const {
    return size_per_row - (is_list ? sample.empty_share() : sizeof(uint32_t));
  }

  double size_per_row = 0;
  bool is_list = false;
  /// They count values, and the source has all those rows.
  bool is_exact = false;
};

/// Empty for nested columns, whose footers count only what is innermost.
std::optional<StoredLength> LengthInFooters(const MixSource& source, size_t column) {
  const auto* reader = dynamic_cast<const DatasetReader*>(source.reader.get());
  const Column& type = source.reader->dataset().columns[column];
  if (reader == nullptr || type.offset_levels() != 1 || !type.shape.empty()) {
    return std::nullopt;
  }
  const Catalog& catalog = reader->catalog();
  const size_t field =
      std::ranges::find(catalog.fields(), column, &Field::output) - catalog.fields().begin();
  uint64_t size = 0;
  uint64_t rows = 0;
  for (size_t group = 0; group < catalog.groups().size(); ++group) {
    const Chunk chunk = catalog.chunk(group, field);
    size += type.is_bytes() ? chunk.decoded_text_bytes : chunk.entries;
    rows += catalog.groups()[group].rows;
  }
  return StoredLength{.size_per_row = static_cast<double>(size) / static_cast<double>(rows),
                      .is_list = !type.is_bytes(),
                      .is_exact = !type.is_bytes() && !catalog.fields()[field].npy &&
                                  !source.subset && !source.selection &&
                                  rows == catalog.info().rows};
}

/// Steps of the golden section cover any number of runs evenly, and do not keep to one place
/// within the files, as steps of a 64th would in 64 files.
uint64_t GoldenStep(uint64_t runs) {
  auto step = static_cast<uint64_t>(static_cast<double>(runs) / std::numbers::phi);
  while (std::gcd(step, runs) != 1) {
    ++step;
  }
  return step;
}

}  // namespace

Lengths SampleLengths(const MixSource& source, size_t column) {
  const DatasetInfo& dataset = source.reader->dataset();
  const Samples samples(source);
  const uint64_t run_rows = std::clamp<uint64_t>(kMiB / (dataset.sample_bytes + 1), 2, 256);
  const uint64_t runs = std::max<uint64_t>(samples.size() / run_rows, 1);
  const uint64_t step = GoldenStep(runs);
  const auto batch = source.reader->NewBatch(kRunsAtOnce * CeilDiv(samples.size(), runs));
  LengthMoments moments;
  const std::optional<StoredLength> stored = LengthInFooters(source, column);
  // Runs that agree with each other may all have missed a small part with long rows.
  const auto is_settled = [&] {
    return moments.KnowsMean() &&
           (!stored || stored->Mean(moments) < (1 + 2 * kWantedError) * moments.mean());
  };
  uint64_t run = runs / 2;
  for (uint64_t done = 0;
       done < std::min(runs, kMostRuns) && (done < kFewestRuns || !is_settled());) {
    std::vector<uint64_t> ids;
    std::vector<Range> parts;
    for (; parts.size() < kRunsAtOnce && done < runs; ++done, run = (run + step) % runs) {
      const uint64_t first = Share(samples.size(), run, runs);
      const uint64_t end = Share(samples.size(), run + 1, runs);
      parts.push_back({ids.size(), ids.size() + end - first});
      for (uint64_t position = first; position < end; ++position) {
        ids.push_back(samples[position]);
      }
    }
    source.reader->Read(ids, *batch);
    const ColumnRows lists(*batch, column);
    for (const Range part : parts) {
      moments.AddRun(lists, part);
    }
  }
  const bool trusts_footers = stored && stored->is_exact && moments.mean() > 0;
  return {trusts_footers ? stored->Mean(moments) : moments.mean(), moments.Unevenness()};
}

}  // namespace pqfeed
