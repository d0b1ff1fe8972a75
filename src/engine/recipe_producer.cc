#include "engine/recipe_producer.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"
#include "engine/batch_pool.h"
#include "engine/row_source.h"
#include "engine/series.h"
#include "engine/step_count.h"
#include "plan/stages.h"

namespace pqfeed {

namespace {

using SteadyClock = std::chrono::steady_clock;

/// The longest that it waits without looking whether it has been cancelled.
constexpr auto kWaitSlice = std::chrono::milliseconds(20);
constexpr uint64_t kBytesWorthAdvice = 8 * kGiB;

/// The thread that waits for a batch decides the steps, which takes only the rows' lengths. The
/// engine's threads read the rows before that, and write the steps after it.
class RecipeProducer final : public Producer {
 public:
  RecipeProducer(const Mixture& mix, MixOrder order)
      : mix_(mix),
        options_(order.options()),
        start_(order),
        composition_((options_.pack ? NewPacker : NewRowJoiner)(mix, options_)),
        walk_(mix, std::move(order), *composition_),
        next_(start_),
        queue_(options_.workers, /*reserves=*/true) {}
  ~RecipeProducer() override { queue_.Stop(); }

  const Cursor& start() const override { return start_; }

  std::vector<std::string> Advice() const override {
    std::vector<std::string> advice = walk_.Advice();
    if (const uint64_t bytes = BytesReadFirst(); bytes > kBytesWorthAdvice) {
      advice.push_back(
          Cat("with packing and drop_last, each rank reads the rows of all ranks, about ",
              FormatBytes(bytes), ", before its first batch. Leave out drop_last: ",
              "the ranks still take equal steps of one shape"));
    }
    return advice;
  }

  void Start(const Cursor& from) override {
    queue_.Stop();
    queue_.Reopen();
    for (const auto& slot : std::exchange(slots_, {})) {
      if (slot->entry) {
        slot->pool->Abandon(std::move(slot->entry), /*whole=*/!slot->error);
      }
    }
    unposted_ = 0;
    count_.reset();
    error_ = nullptr;
    dropped_ = 0;
    next_ = from;
    const LoaderState state = from.state();
    steps_ = state.steps;
    knows_end_ = steps_ || !RanksMoveApart(options_);
    last_ = RanksMoveApart(options_) ? state.bookmark
                                     : Bookmark{from.step(), walk_.order().RowsBefore(from.step())};
    has_ended_ = from.at_end();
    walk_.Start(from.epoch(), last_);
    if (steps_) {
      walk_.SetSteps(*steps_);
    }
  }

  bool WaitFor(std::chrono::nanoseconds timeout) override {
    const auto end =
        SteadyClock::now() + std::min<std::chrono::nanoseconds>(timeout, std::chrono::hours(24));
    do {
      const auto deadline = std::min(end, SteadyClock::now() + kWaitSlice);
      Plan(deadline);
      std::unique_lock lock(mutex_);
      if (queue_.cancelled() || (IsDecided() && written_.wait_until(lock, deadline, [&] {
            return slots_.empty() || slots_.front()->is_done;
          }))) {
        return true;
      }
    } while (SteadyClock::now() < end);
    return false;
  }

  std::shared_ptr<const Batch> Next(Cursor& cursor) override {
    while (!WaitFor(kWaitSlice)) {
      ThrowIfCancelled();
    }
    if (queue_.cancelled()) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    if (const std::exception_ptr error = slots_.empty() ? error_ : slots_.front()->error) {
      std::rethrow_exception(error);
    }
    std::shared_ptr<const Batch> batch;
    Bookmark after = last_;
    if (!slots_.empty()) {
      Slot& slot = *slots_.front();
      batch = slot.pool->Lend(std::move(slot.entry));
      after = std::move(slot.after);
      slots_.pop_front();
      cursor.Advance();
    }
    if (RanksMoveApart(options_)) {
      after.dropped = after.step == last_.step ? std::max(dropped_, after.dropped) : 0;
      cursor.Learn(after, steps_);
    }
    return batch;
  }

  void Cancel() override { queue_.Cancel(); }

  std::vector<WorkerStats> worker_stats() override {
    std::vector<WorkerStats> all = walk_.worker_stats();
    std::ranges::copy(queue_.worker_stats(), std::back_inserter(all));
    return all;
  }

 private:
  struct Slot {
    RankWalk::Step step;
    Bookmark after;
    std::shared_ptr<BatchPool> pool;
    std::unique_ptr<BatchPool::Entry> entry;
    std::exception_ptr error;
    /// Guarded by the mutex.
    bool is_done = false;
  };

  /// A rank that can fill more steps than another has no other way to know.
  bool CountsFirst() const {
    return options_.pack && options_.drop_last == true && options_.world_size > 1;
  }

  uint64_t BytesReadFirst() const {
    if (!CountsFirst()) {
      return 0;
    }
    double bytes = 0;
    for (const MixOrder::Lane& lane : walk_.order().lanes()) {
      bytes += static_cast<double>(lane.order.length()) *
               static_cast<double>(lane.order.dataset().sample_bytes);
    }
    const double tokens = static_cast<double>(start_.steps()) *
                          static_cast<double>(options_.world_size * options_.batch_size) *
                          static_cast<double>(options_.pack.value().length);
    return static_cast<uint64_t>(std::min({bytes, tokens * sizeof(int32_t), 0x1p62}));
  }

  /// The next batch has been planned, and it is known whether it is the last.
  bool IsDecided() const {
    return has_ended_ || error_ || slots_.size() > (RanksMoveApart(options_) ? 1 : 0);
  }

  /// Waits for what the next batch needs, and then plans as far ahead as it can without waiting.
  void Plan(RankWalk::Deadline deadline) {
    try {
      while (!IsDecided() && PlanStep(deadline) && SteadyClock::now() < deadline) {
      }
      // In bursts, since waking a thread costs more than a small step does.
      if (IsDecided() && slots_.size() <= depth_ - per_job_) {
        while (!has_ended_ && !error_ && slots_.size() < depth_ && !count_ && PlanStep({})) {
        }
      }
    } catch (...) {
      error_ = std::current_exception();
    }
    while (unposted_ > 0) {
      std::vector<Slot*> job(std::min(unposted_, per_job_));
      for (Slot*& slot : job) {
        slot = slots_[slots_.size() - unposted_--].get();
      }
      queue_.Post(job[0]->after.step, [this, job] { Write(job); });
    }
  }

  /// False if it has to wait.
  bool PlanStep(RankWalk::Deadline deadline) {
    if (!knows_end_ && (CountsFirst() || walk_.needs_steps()) && !CountSteps(deadline)) {
      return false;
    }
    const Bookmark& place = walk_.grouping().bookmark();
    if (place.step >= next_.steps()) {
      return End(deadline);
    }
    const bool is_own = place.step == next_.step();
    std::optional<RankWalk::Step> step = walk_.Next(deadline);
    if (!step) {
      return walk_.needs_steps();
    }
    last_ = place;
    if (is_own) {
      slots_.push_back(std::make_unique<Slot>(Slot{std::move(*step), place, Pool()}));
      ++unposted_;
      next_.Advance();
    }
    return true;
  }

  bool CountSteps(RankWalk::Deadline deadline) {
    if (!count_) {
      count_.emplace(mix_, walk_.order(), *composition_, walk_.grouping().own_steps());
      if (options_.world_size > 1) {
        walk_.Close();
      }
    }
    const std::optional<uint64_t> steps = count_->Run(deadline);
    if (!steps) {
      return false;
    }
    count_.reset();
    if (*steps == 0 && start_.earlier_steps() == 0) {
      Fail(ErrorKind::kUsage, "an epoch would have no steps: there are ",
           options_.drop_last == true ? "too few tokens to fill a batch on every rank; use a "
                                        "smaller one, or leave out drop_last"
                                      : "no tokens");
    }
    // With drop_last, counting stops at max_steps.
    steps_ = options_.drop_last == true && *steps >= start_.steps() ? std::nullopt : steps;
    knows_end_ = true;
    walk_.SetSteps(*steps);
    next_.Learn({}, steps_);
    return true;
  }

  /// Counts the tokens that drop_last leaves out.
  bool End(RankWalk::Deadline deadline) {
    const Bookmark& place = walk_.grouping().bookmark();
    if (options_.pack && steps_ == last_.step && place.row < walk_.order().RowsBefore(0)) {
      return walk_.Next(deadline).has_value();
    }
    dropped_ = place.tokens - last_.tokens;
    has_ended_ = true;
    return true;
  }

  const std::shared_ptr<BatchPool>& Pool() {
    if (format_ != composition_->format()) {
      format_ = composition_->format();
      const RowSource& source =
          RowSource::Of(*mix_.sources[walk_.order().lanes()[0].source].reader);
      const uint64_t bytes =
          options_.bucket ? options_.bucket->max_tokens * sizeof(int64_t)
                          : format_->BytesFor(std::min(options_.batch_size, size_t{1} << 24));
      const Series::Shape shape =
          Series::ShapeFor(options_.workers, options_.prefetch, bytes, bytes, source.FreeBytes());
      per_job_ = options_.prefetch == 0 ? 1 : shape.batches_per_job;
      depth_ = options_.prefetch == 0 ? 1 : shape.depth + 1;
      pool_ = std::make_shared<BatchPool>(format_, BatchBuilder::kAnyRows, source.budget());
      pool_->SetCapacity(depth_ + 2);
    }
    return pool_;
  }

  void Write(const std::vector<Slot*>& job) {
    for (Slot* slot : job) {
      try {
        const uint64_t began = NowNanoseconds();
        slot->entry = slot->pool->Take();
        composition_->Write(slot->step.picks, slot->entry->batch);
        if (options_.on_batch) {
          options_.on_batch(NowNanoseconds() - began);
        }
      } catch (...) {
        slot->error = std::current_exception();
      }
      slot->step = {};
    }
    {
      const std::lock_guard lock(mutex_);
      for (Slot* slot : job) {
        slot->is_done = true;
      }
    }
    written_.notify_all();
  }

  const Mixture& mix_;
  const LoaderOptions options_;
  const Cursor start_;
  const std::unique_ptr<Composition> composition_;
  RankWalk walk_;
  std::optional<StepCount> count_;
  /// As LoaderState::steps.
  std::optional<uint64_t> steps_;
  bool knows_end_ = false;

  /// This process's next step to plan, and where the walk was after the last of any process.
  Cursor next_;
  Bookmark last_;
  bool has_ended_ = false;
  uint64_t dropped_ = 0;
  /// That of the step after the slots.
  std::exception_ptr error_;

  std::shared_ptr<const BatchFormat> format_;
  std::shared_ptr<BatchPool> pool_;
  size_t depth_ = 1;
  size_t per_job_ = 1;
  std::deque<std::unique_ptr<Slot>> slots_;
  size_t unposted_ = 0;
  std::mutex mutex_;
  std::condition_variable written_;
  JobQueue queue_;
};

}  // namespace

std::unique_ptr<Producer> NewRecipeProducer(const Mixture& mix, MixOrder order) {
  return std::make_unique<RecipeProducer>(mix, std::move(order));
}

Bookmark ReadToBookmark(const Mixture& mix, const LoaderOptions& options,
                        const LoaderState& saved) {
  Stage stage = StageOf(saved);
  stage.ends.resize(1);
  LoaderOptions theirs = OptionsOfStage(options, stage);
  theirs.rank = saved.rank.value_or(0);
  const uint64_t step = std::clamp<uint64_t>(saved.steps.value_or(saved.step), 1, saved.step);
  theirs.max_steps = StepsIn(saved.history) + step;
  if (theirs.bucket) {
    theirs.bucket->max_tokens = saved.max_tokens;
  }
  RecipeProducer producer(mix, MixOrder(mix, theirs, saved.epoch, saved.history));
  Cursor cursor = producer.start().At(saved.epoch, step - 1);
  cursor.Learn(saved.bookmark, saved.steps);
  producer.Start(cursor);
  producer.Next(cursor);
  return cursor.state().bookmark;
}

}  // namespace pqfeed
