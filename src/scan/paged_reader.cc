#include "scan/paged_reader.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/checked.h"
#include "base/machine.h"
#include "base/units.h"
#include "scan/estimate.h"
#include "scan/read_ahead.h"
#include "scan/reader_base.h"
#include "scan/task_reader.h"

namespace pqfeed {
namespace {

/// A tight budget makes requests smaller, down to this.
constexpr uint64_t kSmallestRequest = 256 * kKiB;
/// A worker that lacks bytes holds this many requests.
constexpr uint64_t kRequestsPerWorker = 4;

/// The offsets and masks of what lies inside the rows.
uint64_t InnerBytes(const Batch& batch) {
  uint64_t bytes = 0;
  for (size_t column = 0; column < batch.columns().size(); ++column) {
    const ColumnView view = batch.column(column);
    for (size_t level = 1; level < view.offsets.size(); ++level) {
      bytes += view.offsets[level].size_bytes();
    }
    for (const auto& mask : view.item_valid) {
      bytes += mask.size();
    }
  }
  return bytes;
}

/// Reads only the pages that a batch needs: it plans, fetches and decodes.
class PagedReader final : public ReaderBase {
 public:
  PagedReader(std::unique_ptr<Catalog> catalog, const ReaderOptions& options,
              std::shared_ptr<MemoryBudget> budget)
      : ReaderBase(std::move(catalog), options, std::move(budget)),
        scan_(*catalog_, budget_, options),
        estimate_(EstimateScan(*catalog_)) {
    const uint64_t requests = scan_.Costs().cached ? 0 : kRequestsPerWorker * kSmallestRequest;
    needs_ = {.shared = estimate_.current_pages + kMiB,
              .per_worker = estimate_.loading + requests,
              .largest_group = estimate_.largest_group};
    for (size_t field = 0; field < catalog_->fields().size(); ++field) {
      field_costs_.push_back(CostOf(field));
      compressed_ |= !catalog_->groups().empty() && catalog_->chunk(0, field).compressed();
    }
  }

  std::unique_ptr<ReadAhead> StartReadAhead(
      const std::function<std::optional<IdRange>()>& next) override {
    return ReadAheadOf(scan_, gate_, next);
  }

  uint64_t MemoryToKeepDecoded() const override { return estimate_.everything / 3 * 4; }

  void DropCachedData() override { scan_.DropData(); }

 private:
  /// Judged by the first row group, which is enough for sharing out work.
  FieldCost CostOf(size_t field) const {
    const Column& column = catalog_->fields()[field].column;
    if (column.is_fixed() || catalog_->groups().empty()) {
      return {column.is_fixed() ? column.row_bytes() : 0};
    }
    const Chunk chunk = catalog_->chunk(0, field);
    const uint64_t bytes = column.is_bytes()
                               ? std::max(chunk.decoded_text_bytes, chunk.uncompressed_bytes)
                               : chunk.entries * ByteWidth(column.dtype);
    const uint64_t row_bytes = bytes / catalog_->groups()[0].rows;
    const bool long_values = row_bytes >= kKiB && column.offset_levels() == 1;
    return {.bytes = row_bytes,
            .joining_doubles = long_values && chunk.bytes >= bytes - bytes / 32};
  }

  /// Strings that repeat take little room in a file, and not every footer gives their real size.
  /// None says how many offsets lie inside a row.
  uint64_t MeasureSampleBytes() const override {
    constexpr uint64_t kRows = 16;
    const uint64_t stated = dataset().sample_bytes;
    const auto may_be_larger = [](const Column& column) {
      return column.is_bytes() || column.offset_levels() > 1;
    };
    if (dataset().rows == 0 || std::ranges::none_of(dataset().columns, may_be_larger)) {
      return stated;
    }
    // Apart from the budget that is too small, and within what a process may take beside that.
    auto format = std::make_shared<BatchFormat>(*format_);
    format->budget = std::make_shared<MemoryBudget>(32 * kMiB);
    ScanState scan(*catalog_, format->budget, options_);
    std::vector<uint64_t> ids(std::min(kRows, dataset().rows));
    std::iota(ids.begin(), ids.end(), 0);
    try {
      BatchBuffers batch(format, ids.size(), {});
      batch.Begin(ids, Access::kRandom,
                  PlanByRows(FindRuns(*catalog_, ids), {{0, ids.size()}}, format->fields.size()));
      for (size_t field = 0; field < format->fields.size(); ++field) {
        if (RouteTally routes; !format->fields[field].column.is_fixed()) {
          ReadTask(scan, batch, {batch.plan().tasks[0].runs, {field, field + 1}}, routes);
        }
      }
      batch.Seal();
      return std::max(stated, (batch.payload_bytes() + InnerBytes(batch)) / ids.size());
    } catch (const Error&) {
      return stated;  // the footers' word must do
    }
  }

  BatchPlan Cut(std::vector<RowRun> runs, Access access, size_t workers) const override {
    return PlanByCost(std::move(runs), field_costs_, access, workers, scan_.Costs());
  }

  void Run(BatchBuffers& batch, const Task& task, RouteTally& routes) override {
    ReadTask(scan_, batch, task, routes);
  }

  void Adapt(const Load& load) override {
    const uint64_t busy = needs_.shared + load.workers * needs_.per_worker;
    const uint64_t free = load.spare_bytes - std::min(load.spare_bytes, busy);
    // Prefetch reaches into the next row groups while the last is still being read.
    const uint64_t current =
        (2 * load.streams + std::min(load.workers, 2 * load.streams)) * estimate_.current_pages +
        kMiB;
    const uint64_t holders =
        kRequestsPerWorker * load.workers + 2 * load.streams * estimate_.large_fields;
    const uint64_t workers_per_stream = load.workers / load.streams;
    // Where pages are kept, room for those ahead would keep more than was asked for.
    const uint64_t ahead = workers_per_stream < 2 || scan_.keeps_pages || !compressed_
                               ? 0
                               : std::min(free / 8 / load.streams,
                                          std::max<uint64_t>(workers_per_stream, 8) * 8 * kMiB);
    const ScanState::Limits limits{
        .sequential_pages = current + 2 * ahead * load.streams + options_.cache_bytes,
        .random_pages = std::max(load.spare_bytes / 4 * 3, options_.cache_bytes),
        .everything_fits = MemoryToKeepDecoded() <= load.spare_bytes,
        .tables = load.spare_bytes / 8,
        .fetched = free / 4 * 3,
        .largest_request = std::max(kSmallestRequest, std::bit_floor(free / holders)),
        .decoded_ahead = ahead,
        .streams = load.streams,
        .workers = load.workers,
        .batch_rows = load.batch_rows};
    scan_.SetLimits(limits);
    const StorageCosts costs = scan_.Costs();
    scan_.arenas.SetLimit(costs.wants_huge_pages ? ArenaPool::ShareOf(free) : 0);
    scan_.pool.SetIdleLimit(estimate_.current_pages + load.workers * estimate_.loading + ahead / 2 +
                            (costs.cached ? 0 : (8 + 8 * load.streams) * costs.request_bytes));
  }

  void AddStats(ReaderStats& stats) const override {
    stats.cache_hits = scan_.pages.hits();
    stats.cache_misses = scan_.pages.misses();
  }

  ScanState scan_;
  const ScanEstimate estimate_;
  std::vector<FieldCost> field_costs_;
  /// Judged by the first row group.
  bool compressed_ = false;
};

}  // namespace

std::shared_ptr<Reader> MakePagedReader(std::unique_ptr<Catalog> catalog,
                                        const ReaderOptions& options,
                                        std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<PagedReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
