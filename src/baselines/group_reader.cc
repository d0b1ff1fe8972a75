#include <algorithm>

#include "base/clock.h"
#include "base/load_once_cache.h"
#include "base/machine.h"
#include "base/units.h"
#include "baselines/arrow_cost.h"
#include "baselines/arrow_footers.h"
#include "baselines/arrow_rows.h"
#include "baselines/readers.h"
#include "catalog/error_place.h"
#include "scan/reader_base.h"

namespace pqfeed {
namespace {

/// Decodes whole row groups with Arrow. `reopen` keeps nothing between samples, `handle` keeps
/// files and footers, and `persistent` also keeps the decoded groups.
class GroupReader final : public ReaderBase {
 public:
  GroupReader(std::unique_ptr<Catalog> catalog, const ReaderOptions& options,
              std::shared_ptr<MemoryBudget> budget)
      : ReaderBase(std::move(catalog), options, std::move(budget)),
        keeps_handles_(options.kind != ReaderKind::kReopen),
        keeps_groups_(options.kind == ReaderKind::kPersistent),
        footers_(*catalog_, budget_, keeps_handles_),
        mappings_(budget_) {
    uint64_t decoded_bytes = 0;
    for (size_t group = 0; group < catalog_->groups().size(); ++group) {
      const ArrowCost cost = CostOf(group);
      decoded_bytes += cost.kept;
      if (cost.peak > needs_.per_worker) {
        needs_ = {.per_worker = cost.peak, .largest_group = group};
      }
    }
    needs_.per_worker += footers_.peak_bytes() + catalog_->store().costs().bounce_bytes;
    needs_.shared = keeps_groups_ ? std::min(options.cache_bytes, decoded_bytes) : 0;
    budget_->SetReclaimer(
        [this] { return mappings_.FreeOne() || cache_.EvictOne() || footers_.EvictOne(); });
  }

  ~GroupReader() override { budget_->SetReclaimer(nullptr); }

  void DropCachedData() override { cache_.Trim(0); }

 private:
  struct Decoded {
    /// Their numbers in the file, in rising order.
    std::vector<int> ordinals;
    ArrowLeaves leaves;
    /// Once every row has been delivered, the group is no longer being read from.
    std::atomic<uint64_t> rows_delivered = 0;

    uint64_t cost() const {
      return leaves.pool ? static_cast<uint64_t>(leaves.pool->bytes_allocated()) : 0;
    }
    const ArrayPath& PathOf(const Leaf& leaf) const {
      return leaves.paths[std::ranges::lower_bound(ordinals, leaf.ordinal) - ordinals.begin()];
    }
  };

  ArrowCost CostOf(size_t group) const {
    ArrowCost total;
    for (size_t field = 0; field < catalog_->fields().size(); ++field) {
      const ArrowCost cost = EstimateArrowCost(*catalog_, group, field);
      total.peak += cost.peak;
      total.kept += cost.kept;
    }
    return total;
  }

  BatchPlan Cut(std::vector<RowRun> runs, Access, size_t) const override {
    // With `persistent` a task for each group, so that the other workers go on to load the next
    // instead of waiting.
    std::vector<Slice> slices;
    for (const RowRun& run : runs) {
      const size_t step = keeps_groups_ ? run.rows : 1;
      for (size_t row = run.batch_row; row < run.batch_row + run.rows; row += step) {
        slices.push_back({row, row + step});
      }
    }
    return PlanByRows(runs, std::move(slices), catalog_->fields().size());
  }

  void Adapt(const Load& load) override {
    open_groups_ = std::max(load.workers, load.streams);
    mappings_.SetIdleLimit(load.workers * needs_.per_worker);
    // Arrow's allocator is the faster for small buffers, but keeps memory for every thread that has
    // used it. Where the budget has no room to spare for that, the system's serves.
    const uint64_t room = (load.spare_bytes - needs_.shared) / (load.workers + load.streams);
    small_buffers_ = room / 2 >= needs_.per_worker + 8 * kMiB ? arrow::default_memory_pool()
                                                              : arrow::system_memory_pool();
  }

  void Run(BatchBuffers& batch, const Task& task, RouteTally& routes) override {
    for (const RowRun& run : batch.plan().RunsOf(task)) {
      const RowGroup& place = catalog_->groups()[run.group];
      const std::shared_ptr<Decoded> group = keeps_groups_ ? Cached(run.group) : Decode(run.group);
      for (size_t field = task.fields.begin; field < task.fields.end; ++field) {
        const Leaf& leaf = catalog_->leaf(place.file, field);
        if (leaf.is_constant()) {
          continue;
        }
        try {
          ColumnWriter out(batch, task, field);
          routes.Add(Route::kGroupReader,
                     CopyArrowRows(leaf, group->PathOf(leaf), run, place.first_row, out));
        } catch (...) {
          catalog_->Rethrow(nullptr, run.group, field);
        }
      }
      const bool spent = (group->rows_delivered += run.rows) >= place.live_rows;
      if (spent && cache_.bytes() > options_.cache_bytes) {
        cache_.Erase(run.group);
      }
    }
  }

  std::shared_ptr<Decoded> Cached(size_t group) {
    return cache_.Get(group, [&] {
      const uint64_t incoming = catalog_->groups()[group].rows * dataset().sample_bytes;
      cache_.Trim(options_.cache_bytes - std::min(options_.cache_bytes, incoming), open_groups_);
      return Decode(group);
    });
  }

  std::shared_ptr<Decoded> Decode(size_t group) {
    const RowGroup& place = catalog_->groups()[group];
    auto decoded = std::make_shared<Decoded>();
    std::vector<int>& ordinals = decoded->ordinals;
    for (size_t field = 0; field < catalog_->fields().size(); ++field) {
      if (const Leaf& leaf = catalog_->leaf(place.file, field); !leaf.is_constant()) {
        ordinals.push_back(leaf.ordinal);
      }
    }
    if (ordinals.empty()) {
      return decoded;
    }
    std::ranges::sort(ordinals);
    ordinals.erase(std::ranges::unique(ordinals).begin(), ordinals.end());
    if (ResidentBytes() + CostOf(group).peak > budget_->limit()) {
      small_buffers_.load()->ReleaseUnused();
    }

    const Reservation bounce(budget_, catalog_->store().costs().bounce_bytes);
    const uint64_t start = NowNanoseconds();
    HandlePool& handles = catalog_->handles();
    auto file = keeps_handles_ ? handles.Get(place.file) : handles.OpenUnshared(place.file);
    const std::shared_ptr<const ArrowFooter> footer = footers_.Get(place.file, *file);
    uint64_t decoding = 0;
    try {
      ArrowSession session(*file, footer->metadata,
                           std::make_shared<ChargedPool>(budget_, mappings_, small_buffers_),
                           options_.verify_checksums);
      const uint64_t decode_start = NowNanoseconds();
      decoded->leaves = session.ReadGroup(static_cast<int>(place.ordinal), ordinals, place.rows);
      file->CheckUnchanged();
      decoding = NowNanoseconds() - decode_start;
    } catch (...) {
      RethrowAt(*file, catalog_->Place(group));
    }
    file.reset();
    overhead_ns_ += NowNanoseconds() - start - decoding;
    ++loads_;
    return decoded;
  }

  void AddStats(ReaderStats& stats) const override {
    stats.footer_parses += footers_.later_parses();
    stats.cache_hits = cache_.hits();
    stats.cache_misses = cache_.misses();
    stats.group_overhead_ns = overhead_ns_;
    stats.group_loads = loads_;
  }

  const bool keeps_handles_;
  const bool keeps_groups_;
  ArrowFooters footers_;
  MappingPool mappings_;
  std::atomic<arrow::MemoryPool*> small_buffers_ = arrow::default_memory_pool();
  LoadOnceCache<Decoded> cache_;
  /// How many groups can be in the middle of being read from.
  std::atomic<size_t> open_groups_ = 1;
  std::atomic<uint64_t> overhead_ns_ = 0;
  std::atomic<uint64_t> loads_ = 0;
};

}  // namespace

std::shared_ptr<Reader> MakeGroupReader(std::unique_ptr<Catalog> catalog,
                                        const ReaderOptions& options,
                                        std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<GroupReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
