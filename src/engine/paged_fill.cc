#include "engine/paged_fill.h"

#include <algorithm>
#include <mutex>

#include "base/fail.h"
#include "engine/chunk_task.h"

namespace pqfeed {
namespace {

/// What finding one more value at random costs, in bytes read in order.
constexpr uint64_t kBytesPerSeek = 1024;

class PagedFill final : public DatasetFill {
 public:
  PagedFill(DatasetReader& reader, PagedState& state, std::span<const uint64_t> field_bytes,
            JobQueue& queue)
      : DatasetFill(reader, queue), state_(state), field_bytes_(field_bytes) {}

 private:
  class Worker final : private ChunkTask::Target {
   public:
    Worker(PagedFill& fill, size_t index)
        : task(fill.state_, fill.queue_, fill.reading_, *this), fill_(fill), index_(index) {}

    ChunkTask task;
    Pass pass = Pass::kOnly;

   private:
    bool Wants(size_t field) const override { return fill_.PassOf(field, pass).has_value(); }

    void Write(size_t field,
               const std::function<void(const ChunkDecoder::Output&)>& decode) override {
      TaskState& own = fill_.tasks_[index_];
      ColumnWriter writer(*fill_.request_.batch, field, *fill_.PassOf(field, pass),
                          fill_.CursorsOf(field), own.log);
      decode({&writer, &own.decodings});
    }

    void Distrusts(std::shared_ptr<GroupPages> group) override {
      const std::lock_guard lock(fill_.mutex_);
      fill_.distrusted_.push_back(std::move(group));
    }

    PagedFill& fill_;
    const size_t index_;
  };

  void Plan() override {
    reading_ = state_.ReadingFor(state_.limits(), request_.forwards);
    reading_.rows_together = request_.rows_together;
    reading_.density = request_.density;
    distrusted_before_ = state_.pages.distrusted_indexes();
    FindRuns(catalog_, request_.ids, plan_.runs);
    // Fewer tasks cost less, but large ones would outrun the reads that are under way.
    const uint64_t task_bytes =
        (reading_.costs.cached && state_.reads.empty() ? 4 : 1) * kTaskBytes;
    PlanByCost(plan_,
               {field_bytes_, request_.forwards ? 16 : kBytesPerSeek + 4 * state_.bytes_per_run,
                !request_.forwards, task_bytes},
               request_.workers);
    while (workers_.size() < plan_.tasks.size()) {
      workers_.push_back(std::make_unique<Worker>(*this, workers_.size()));
    }
  }

  bool Run(size_t index, Pass pass) override {
    Worker& worker = *workers_[index];
    worker.pass = pass;
    worker.task.Begin(plan_.RunsOf(plan_.tasks[index]), plan_.tasks[index].fields,
                      PriorityOf(index));
    return worker.task.Run(Again(index));
  }

  void CheckFiles() const {
    size_t checked = SIZE_MAX;
    for (const RowRun& run : plan_.runs) {
      if (const RowGroup& group = catalog_.groups()[run.group];
          group.file != checked && group.stored_bytes > 0) {
        checked = group.file;
        catalog_.handles().Get(checked)->CheckUnchanged();
      }
    }
  }

  void Check() override {
    CheckFiles();
    distrusted_.clear();
    uint64_t loaded = 0;
    for (const auto& worker : workers_) {
      loaded += worker->task.TakeLoadedBytes();
    }
    if (const uint64_t before = state_.bytes_per_run; !request_.forwards && loaded + before > 0) {
      state_.bytes_per_run = (before + loaded / (plan_.runs.size() * field_bytes_.size() + 1)) / 2;
    }
    DatasetFill::Check();
  }

  bool Recovers(const std::exception_ptr& error) override {
    const std::optional<ErrorKind> kind = KindOf(error);
    // Sizes that were found by an index do not hold once it is distrusted.
    if ((!kind || kind == ErrorKind::kCorrupt) && (!distrusted_.empty() || kind) &&
        state_.pages.distrusted_indexes() != distrusted_before_) {
      return true;
    }
    distrusted_.clear();
    if (kind == ErrorKind::kIo || kind == ErrorKind::kChanged) {
      state_.DropData();  // it may have been made from bytes that were not the file's
    }
    return DatasetFill::Recovers(error);
  }

  PagedState& state_;
  const std::span<const uint64_t> field_bytes_;
  Reading reading_;
  std::vector<std::unique_ptr<Worker>> workers_;
  uint64_t distrusted_before_ = 0;
  std::mutex mutex_;
  std::vector<std::shared_ptr<GroupPages>> distrusted_;
};

}  // namespace

std::unique_ptr<Fill> NewPagedFill(DatasetReader& reader, PagedState& state,
                                   std::span<const uint64_t> field_bytes, JobQueue& queue) {
  return std::make_unique<PagedFill>(reader, state, field_bytes, queue);
}

}  // namespace pqfeed
