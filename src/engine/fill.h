#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "batch/column_writer.h"
#include "batch/decodings.h"
#include "engine/grants.h"
#include "plan/tasks.h"

namespace pqfeed {

/// A row of a row group.
struct RowPlace {
  size_t group = 0;
  uint64_t row = 0;
};

/// Fills one part of a batch by tasks on a queue: the sizes of variable columns, then their memory,
/// then their values. Each kind of reader has its own kind of task. It can be used again once it
/// has finished, or once its queue has stopped.
class Fill {
 public:
  /// Called on the queue's threads.
  class Listener {
   public:
    /// The batch is about to take so many bytes. If it may not yet, Grow is to be called later.
    virtual bool MayGrow(uint64_t /*bytes*/) { return true; }
    virtual void OnSamples(size_t /*samples*/, uint64_t /*nanoseconds*/) {}
    /// The first `rows` are complete, and the next lies at or after `next`.
    virtual void OnProgress(uint64_t rows, RowPlace next) = 0;
    /// The fill is not touched after this call.
    virtual void OnEnd(std::exception_ptr error) = 0;

   protected:
    ~Listener() = default;
  };

  struct Request {
    BatchBuilder* batch = nullptr;
    /// They last until the end.
    std::span<const IdRange> ids;
    uint64_t rows = 0;
    /// That of its first row. Later rows' tasks have higher ones.
    uint64_t priority = 0;
    size_t workers = 1;
    /// A ReadAhead has been told of these rows.
    bool forwards = false;
    /// For a window, as in Windows.
    uint64_t rows_together = 0;
    double density = 0;
    /// For fills that number their batches.
    uint64_t index = 0;
  };

  Fill(JobQueue& queue, Grants& grants) : queue_(queue), grants_(grants) {}
  virtual ~Fill() = default;

  /// Does what it can on this thread, and leaves the rest to the queue.
  void Start(const Request& request, Listener& listener);
  void Grow();
  /// After the end: the memory of the strings that the batch points at.
  std::vector<std::shared_ptr<const void>> TakeStrings();

 protected:
  struct TaskState {
    TaskLog log;
    DecodingTally decodings;
    uint64_t began_ns = 0;
    uint64_t spent_ns = 0;
    bool done = false;
  };

  /// Sets `plan_`. Each of its runs gets cursors.
  virtual void Plan() = 0;
  /// False if the task has been suspended, to run `Again(task)`; nothing may be touched then.
  virtual bool Run(size_t task, Pass pass) = 0;
  /// After the batch's part is complete. It may throw.
  virtual void Check() {}
  /// Whether to start again after this failure.
  virtual bool Recovers(const std::exception_ptr& /*error*/) { return false; }

  JobQueue::Job Again(size_t task) {
    return [this, task] { RunTask(task); };
  }
  uint64_t PriorityOf(size_t task) const;
  Cursors CursorsOf(size_t field) {
    return std::span(cursors_).subspan(first_cursor_[field],
                                       first_cursor_[field + 1] - first_cursor_[field]);
  }
  /// Empty if the field has nothing to do in this pass.
  std::optional<Pass> PassOf(size_t field, Pass pass) const;

  JobQueue& queue_;
  Grants& grants_;
  Request request_;
  TaskPlan plan_;
  std::vector<TaskState> tasks_;

 private:
  template <typename Step>
  bool Try(const Step& step);
  void Begin();
  bool HasSizes(Slice fields) const {
    return first_cursor_[fields.end] > first_cursor_[fields.begin];
  }
  void Launch(Pass pass);
  void RunTask(size_t task);
  void Report(size_t task);
  void EndPass();
  /// Calls `visit(buffers, depth, slots)` for each depth whose size the first pass has found.
  template <typename Visit>
  void ForEachSize(const Visit& visit);
  void End();

  Listener* listener_ = nullptr;
  Pass pass_ = Pass::kOnly;
  /// By field, and then by run and depth.
  std::vector<uint64_t> cursors_;
  std::vector<size_t> first_cursor_;
  /// By field and depth, what all runs hold.
  std::vector<uint64_t> sizes_;
  Grants::Grant grant_;
  bool waits_for_grant_ = false;
  std::atomic<size_t> tasks_left_ = 0;

  std::mutex mutex_;
  size_t first_not_done_ = 0;
  std::exception_ptr error_;
  /// The error of the earliest task is kept, and later ones are not begun.
  std::atomic<size_t> failed_task_ = SIZE_MAX;
};

}  // namespace pqfeed
