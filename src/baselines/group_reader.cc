#include <algorithm>
#include <deque>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/load_once_cache.h"
#include "base/machine.h"
#include "base/units.h"
#include "baselines/arrow_cost.h"
#include "baselines/arrow_footers.h"
#include "baselines/arrow_rows.h"
#include "baselines/readers.h"
#include "catalog/error_place.h"
#include "decode/block.h"
#include "decode/chunk_decoder.h"
#include "engine/dataset_reader.h"

namespace pqfeed {
namespace {

/// Decodes whole row groups with Arrow. `reopen` keeps nothing between samples, `handle` keeps
/// files and footers, and `persistent` also keeps the decoded groups.
class GroupReader final : public DatasetReader {
 public:
  GroupReader(std::shared_ptr<Catalog> catalog, const ReaderOptions& options,
              std::shared_ptr<MemoryBudget> budget)
      : DatasetReader(std::move(catalog), options, std::move(budget)),
        keeps_handles_(options.kind != ReaderKind::kReopen),
        keeps_groups_(options.kind == ReaderKind::kPersistent),
        footers_(*catalog_, budget_, keeps_handles_),
        mappings_(budget_) {
    uint64_t decoded_bytes = 0;
    for (size_t group = 0; group < catalog_->groups().size(); ++group) {
      const ArrowCost cost = CostOf(group);
      decoded_bytes += cost.kept;
      if (cost.peak > needs_.per_task) {
        needs_ = {.per_task = cost.peak, .largest_group = group};
      }
    }
    needs_.per_task += footers_.peak_bytes() + catalog_->store().costs().bounce_bytes;
    needs_.shared = keeps_groups_ ? std::min(options.cache_bytes, decoded_bytes) : 0;
    budget_->SetReclaimer(
        [this] { return mappings_.FreeOne() || cache_.EvictOne() || footers_.EvictOne(); });
  }

  ~GroupReader() override { budget_->SetReclaimer(nullptr); }

  void DropCachedData() override { cache_.Trim(0); }
  bool blocks() const override { return true; }
  bool imitates_dlio() const override { return true; }
  std::unique_ptr<Fill> NewFill(JobQueue& queue) override {
    return std::make_unique<GroupFill>(*this, queue);
  }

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

  /// Each task is one run.
  class GroupFill final : public DatasetFill {
   public:
    GroupFill(GroupReader& reader, JobQueue& queue) : DatasetFill(reader, queue), reader_(reader) {}

   private:
    struct Held {
      Grants::Grant grant;
      bool alone = false;
      /// By field, the rows of variable ones until the batch has room, so that the group can go.
      std::vector<std::unique_ptr<ColumnBuffers>> rows;
      Reservation charge;
    };

    void Plan() override {
      const size_t fields = catalog_.fields().size();
      FindRuns(catalog_, request_.ids, plan_.runs);
      // `persistent` has a task for each group, so that the other workers go on to load the next.
      reader_.keeps_groups_ ? PlanByRuns(plan_, fields) : PlanByRows(plan_, 1, fields);
      held_.clear();
      held_.resize(plan_.tasks.size());
    }

    bool Run(size_t task, Pass pass) override {
      Held& held = held_[task];
      if (pass != Pass::kValues && !ReadWithGrant(task)) {
        return false;
      }
      const RowRun& run = plan_.runs[task];
      for (size_t field = 0; field < catalog_.fields().size(); ++field) {
        const Leaf& leaf = catalog_.leaf(catalog_.groups()[run.group].file, field);
        if (const auto own = PassOf(field, pass); own && (held.rows[field] || leaf.is_constant())) {
          ColumnWriter out(*request_.batch, field, *own, CursorsOf(field), tasks_[task].log);
          out.SetRun(task);
          leaf.is_constant() ? WriteConstants(leaf, {&run, 1}, {&out, &tasks_[task].decodings})
                             : CopyItems(*held.rows[field], 0, run.rows, run.batch_row, out);
        }
      }
      if (pass == Pass::kValues) {
        held.rows.clear();
        held.charge = {};
      }
      return true;
    }

    /// False if the task has been suspended.
    bool ReadWithGrant(size_t task) {
      Held& held = held_[task];
      const Grants::Amount wanted{held.alone ? UINT64_MAX / 2 : reader_.task_bytes_.load()};
      try {
        return RunWithGrant(task, held.grant, wanted, [&] { Read(task); });
      } catch (const Error& error) {
        // What Arrow takes is an estimate, so a task that lacks memory tries again with all there
        // is.
        if (error.kind() != ErrorKind::kMemory || std::exchange(held.alone, true)) {
          throw;
        }
      }
      return ReadWithGrant(task);
    }

    void Read(size_t task) {
      const RowRun& run = plan_.runs[task];
      const RowGroup& place = catalog_.groups()[run.group];
      const std::shared_ptr<Decoded> group =
          reader_.keeps_groups_ ? reader_.Cached(run.group) : reader_.Decode(run.group);
      held_[task].rows.clear();
      held_[task].rows.resize(catalog_.fields().size());
      held_[task].charge = Reservation(reader_.budget_);
      tasks_[task].decodings = {};
      for (size_t field = 0; field < catalog_.fields().size(); ++field) {
        if (const Leaf& leaf = catalog_.leaf(place.file, field); !leaf.is_constant()) {
          try {
            tasks_[task].decodings.Add(Decoding::kGroupReader,
                                       Copy(task, field, leaf, group->PathOf(leaf)));
          } catch (...) {
            catalog_.Rethrow(nullptr, run.group, field);
          }
        }
      }
      const bool spent = (group->rows_delivered += run.rows) >= place.live_rows;
      if (spent && reader_.cache_.bytes() > reader_.options_.cache_bytes) {
        reader_.cache_.Erase(run.group);
      }
    }

    uint64_t Copy(size_t task, size_t index, const Leaf& leaf, const ArrayPath& path) {
      const RowRun& run = plan_.runs[task];
      const uint64_t first_row = catalog_.groups()[run.group].first_row;
      const Field& field = catalog_.fields()[index];
      if (field.column.is_fixed()) {
        ColumnWriter out(*request_.batch, index, Pass::kOnly, {}, tasks_[task].log);
        return CopyArrowRows(leaf, path, run, first_row, out);
      }
      const Charge afterwards = [](uint64_t) {};
      ColumnBuffers& rows =
          *(held_[task].rows[index] = std::make_unique<ColumnBuffers>(field.column));
      rows.BeginPart(run.rows, afterwards);
      std::vector<uint64_t> cursors(rows.levels());
      for (size_t depth = 1; depth <= rows.levels(); ++depth) {
        rows.Resize(depth, 0, afterwards);
      }
      TaskLog log;
      ColumnWriter out(field, rows, 0, Pass::kOnly, cursors, log);
      const uint64_t bytes =
          CopyArrowRows(leaf, path, {run.group, run.first, run.rows}, first_row, out);
      log.ApplyNulls(afterwards);
      rows.EndPart();
      held_[task].charge.Resize(held_[task].charge.bytes() + rows.bytes());
      return bytes;
    }

    GroupReader& reader_;
    std::deque<Held> held_;
  };

  Grants::Amount Adapt(const Load& load) override {
    task_bytes_ = needs_.per_task;
    open_groups_ = std::max(load.workers, load.streams);
    mappings_.SetIdleLimit(load.workers * needs_.per_task);
    // Arrow's allocator is the faster for small buffers, but keeps memory for every thread that has
    // used it. Where the budget has no room to spare for that, the system's serves.
    const uint64_t room = (load.spare_bytes - needs_.shared) / (load.workers + load.streams);
    small_buffers_ = room / 2 >= needs_.per_task + 8 * kMiB ? arrow::default_memory_pool()
                                                            : arrow::system_memory_pool();
    return DatasetReader::Adapt(load);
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
  std::atomic<uint64_t> task_bytes_ = 0;
  std::atomic<uint64_t> overhead_ns_ = 0;
  std::atomic<uint64_t> loads_ = 0;
};

}  // namespace

std::shared_ptr<RowSource> MakeGroupReader(std::shared_ptr<Catalog> catalog,
                                           const ReaderOptions& options,
                                           std::shared_ptr<MemoryBudget> budget) {
  return std::make_shared<GroupReader>(std::move(catalog), options, std::move(budget));
}

}  // namespace pqfeed
