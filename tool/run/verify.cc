#include "run/verify.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/checked.h"
#include "base/clock.h"
#include "common/statistics.h"
#include "engine/demand.h"
#include "job/interrupt.h"
#include "job/progress.h"
#include "run/result.h"
#include "run/row_structure.h"

namespace pqfeed {
namespace {

constexpr ReaderKind kReference = ReaderKind::kPaged;
constexpr uint64_t kSlowDecodedBytes = 2'000'000'000;

template <typename Item>
bool SameBytes(std::span<const Item> a, std::span<const Item> b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

std::optional<Difference> FirstInColumn(const Batch& a, const Batch& b, size_t column,
                                        size_t rows) {
  const ColumnView left = a.column(column);
  const ColumnView right = b.column(column);
  if (SameBytes(left.values, right.values) && SameBytes(left.valid, right.valid) &&
      std::ranges::equal(left.offsets, right.offsets, SameBytes<int64_t>) &&
      std::ranges::equal(left.item_valid, right.item_valid, SameBytes<uint8_t>)) {
    return std::nullopt;
  }
  for (size_t row = 0; row < rows; ++row) {
    const RowStructure one = StructureOf(a.columns()[column], left, row);
    const RowStructure other = StructureOf(b.columns()[column], right, row);
    if (one.valid != other.valid) {
      return Difference{row, column, "only one is null"};
    }
    const std::span<const std::byte> x = a.RowBytes(column, row);
    const std::span<const std::byte> y = b.RowBytes(column, row);
    if (x.size() != y.size() || one.lengths != other.lengths) {
      return Difference{row, column, "the lengths differ"};
    }
    if (one.null_items != other.null_items) {
      return Difference{row, column, "the nulls inside a list differ"};
    }
    if (!x.empty() && std::memcmp(x.data(), y.data(), x.size()) != 0) {
      return Difference{row, column,
                        Cat("byte ", std::ranges::mismatch(x, y).in1 - x.begin(), " differs")};
    }
  }
  return std::nullopt;
}

/// Slow readers get short batches spread over the epoch, since its start alone is one row group.
LoaderOptions Sampling(const VerifyPlan& plan, ReaderKind kind, const DatasetInfo& dataset) {
  LoaderOptions options = MakeLoaderOptions(plan.workload);
  options.drop_last = false;
  options.prefetch = 1;
  uint64_t samples = plan.samples == 0 ? dataset.rows : plan.samples;
  const bool slow = kind != ReaderKind::kPersistent;
  if (slow && options.shuffle == Shuffle::kBlocks) {
    options.shuffle =
        Shuffle::kSamples;  // a shuffle buffer holds far more samples than they can afford
  }
  if (slow) {
    const uint64_t group_bytes = dataset.sample_bytes * dataset.max_group_rows + 1;
    const uint64_t affordable = std::clamp<uint64_t>(kSlowDecodedBytes / group_bytes, 4, 512);
    samples = std::min(samples, plan.slow_samples == 0 ? affordable : plan.slow_samples);
  }
  options.max_steps = 0;
  if (samples < dataset.rows) {
    options.batch_size = std::min<uint64_t>({options.batch_size, samples, slow ? 2 : samples});
    const uint64_t steps = CeilDiv(samples, options.batch_size);
    if (slow && steps > 1) {
      options.stride = (CeilDiv(dataset.rows, options.batch_size) - 1) / (steps - 1);
    }
    options.max_steps = (steps - 1) * options.stride + 1;
  }
  return options;
}

struct Coverage {
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  double wall_s = 0;
  bool match = true;
};

/// Two readers side by side, within one memory budget.
class Comparison {
 public:
  Comparison(const VerifyPlan& plan, ReaderKind kind, const LoaderOptions& loading,
             uint64_t reference_bytes)
      : kind_(kind), loading_(loading) {
    ReaderOptions options =
        MakeReaderOptions(kind, plan.data, plan.workload, plan.settings, {}, 2 * loading.workers);
    ReaderOptions reference = options;
    reference.kind = kReference;
    reference.memory_bytes = reference_bytes;
    reference.process_bytes = reference.cache_bytes = 0;
    options.process_bytes += reference_bytes;
    reader_ = Reader::Open(plan.data, options);
    other_.emplace(reader_, loading);
    reference_.emplace(Reader::Open(plan.data, reference), loading);
  }

  /// Returns the first difference, or null.
  Json Run(double runtime_s, Coverage& coverage) {
    const uint64_t start = NowNanoseconds();
    reference_->StartEpoch(1);
    other_->StartEpoch(1);
    Progress progress(Cat("verify ", Name(kind_)), other_->steps());
    for (uint64_t step = 0; step < other_->steps(); step += loading_.stride) {
      if (!Await(*reference_) || !Await(*other_)) {
        break;
      }
      const std::shared_ptr<const Batch> expected = reference_->Next();
      const std::shared_ptr<const Batch> found = other_->Next();
      if (const std::optional<Difference> difference = FirstDifference(*expected, *found)) {
        coverage.samples += difference->row;
        return Describe(*difference, *expected, step);
      }
      coverage.samples += found->rows();
      coverage.payload_bytes += found->payload_bytes();
      progress.Set(step + 1);
      if (runtime_s > 0 && Seconds(NowNanoseconds() - start) > runtime_s) {
        break;
      }
    }
    return nullptr;
  }

 private:
  static bool Await(Loader& loader) {
    while (!Interrupted() && !loader.WaitFor(std::chrono::milliseconds(50))) {
    }
    return !Interrupted();
  }

  Json Describe(const Difference& difference, const Batch& expected, uint64_t step) const {
    const DatasetInfo& dataset = reader_->dataset();
    const uint64_t id = expected.ids()[std::min(difference.row, expected.rows() - 1)];
    const DataFile& file = dataset.files[dataset.FileOf(id)];
    const uint64_t position = step * loading_.batch_size + difference.row;
    const std::string column = difference.column ? dataset.columns[*difference.column].name : "";
    return {{"reader", Name(kind_)},
            {"position", position},
            {"file", file.path},
            {"row", id - file.first_id},
            {"column", difference.column ? Json(column) : Json()},
            {"message", Cat(Name(kind_), " and ", Name(kReference), " differ at sample ", position,
                            ": ", file.path, ", row ", id - file.first_id,
                            difference.column ? ", column " : "", column, ": ", difference.cause)}};
  }

  const ReaderKind kind_;
  const LoaderOptions loading_;
  std::shared_ptr<Reader> reader_;
  std::optional<Loader> other_;
  std::optional<Loader> reference_;
};

Json CoverageJson(ReaderKind kind, const Coverage& coverage, uint64_t rows) {
  return {{"reader", Name(kind)},
          {"samples", coverage.samples},
          {"payload_bytes", coverage.payload_bytes},
          {"coverage_percent", RatioOrNull(100.0 * coverage.samples, rows)},
          {"match", coverage.match},
          {"wall_s", coverage.wall_s}};
}

}  // namespace

std::optional<Difference> FirstDifference(const Batch& a, const Batch& b) {
  std::optional<Difference> first;
  if (a.columns() != b.columns()) {
    return Difference{.cause = "the columns differ"};
  }
  const auto same =
      static_cast<size_t>(std::ranges::mismatch(a.ids(), b.ids()).in1 - a.ids().begin());
  if (same < std::max(a.rows(), b.rows())) {
    first = Difference{.row = same, .cause = "the order differs"};
  }
  for (size_t column = 0; column < a.columns().size(); ++column) {
    if (auto earlier = FirstInColumn(a, b, column, first ? first->row : same)) {
      first = std::move(earlier);
    }
  }
  return first;
}

Json VerifyReaders(VerifyPlan plan) {
  ReaderOptions options = MakeReaderOptions(kReference, plan.data, plan.workload, plan.settings);
  options.process_bytes = options.cache_bytes = 0;
  std::shared_ptr<Reader> reader = Reader::Open(plan.data, options);
  const DatasetInfo dataset = reader->dataset();
  FitToDataset(plan.workload, dataset, plan.data);
  uint64_t reference_bytes = RowSource::Of(*reader).MemoryNeeded(
      DemandOf(*reader, Sampling(plan, ReaderKind::kPersistent, dataset)));
  if (!std::ranges::all_of(dataset.columns, &Column::is_fixed)) {  // footers may understate those
    reference_bytes = std::max(reference_bytes, options.memory_bytes / 4);
  }
  reader.reset();

  Json result =
      NewResult("verify", plan.data, dataset, BackendOf(dataset, options.storage), plan.workload);
  Json mismatch;
  Json readers = Json::array();
  Coverage widest;
  for (const ReaderKind kind : plan.readers) {
    const uint64_t start = NowNanoseconds();
    auto comparison =
        std::make_unique<Comparison>(plan, kind, Sampling(plan, kind, dataset), reference_bytes);
    Coverage coverage;
    const Json difference = comparison->Run(plan.runtime_s, coverage);
    coverage.match = difference.is_null();
    coverage.wall_s = Seconds(NowNanoseconds() - start);
    readers.push_back(CoverageJson(kind, coverage, dataset.rows));
    widest = coverage.samples > widest.samples ? coverage : widest;
    mismatch = mismatch.is_null() ? difference : mismatch;
    if (Interrupted()) {
      result["complete"] = false;
      Abandon(std::move(comparison));
      break;
    }
  }
  widest.match = mismatch.is_null();
  readers.insert(readers.begin(), CoverageJson(kReference, widest, dataset.rows));
  result.update({{"match", mismatch.is_null()},
                 {"reference", Name(kReference)},
                 {"samples_total", dataset.rows},
                 {"readers", readers},
                 {"mismatch", mismatch}});
  return result;
}

}  // namespace pqfeed
