#include "engine/fill.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/clock.h"

namespace pqfeed {

template <typename Step>
bool Fill::Try(const Step& step) {
  try {
    if (queue_.cancelled()) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    step();
    return true;
  } catch (...) {
    error_ = std::current_exception();
    return false;
  }
}

void Fill::Start(const Request& request, Listener& listener) {
  request_ = request;
  listener_ = &listener;
  Begin();
}

void Fill::Begin() {
  error_ = nullptr;
  failed_task_ = SIZE_MAX;
  first_not_done_ = 0;
  const bool planned = Try([&] {
    const BatchBuilder& batch = *request_.batch;
    request_.batch->BeginPart(request_.rows);
    Plan();
    first_cursor_.assign(1, 0);
    for (size_t field = 0; field < batch.format().fields.size(); ++field) {
      const size_t levels = batch.format().delivers_samples ? batch.OfField(field).levels() : 0;
      first_cursor_.push_back(first_cursor_.back() +
                              levels * std::max<size_t>(plan_.runs.size(), 1));
    }
    cursors_.assign(first_cursor_.back(), 0);
    tasks_.resize(std::max(tasks_.size(), plan_.tasks.size()));
    for (TaskState& task : tasks_) {
      task.log.Clear();
      task.decodings = {};
      task.began_ns = task.spent_ns = 0;
      task.done = false;
    }
  });
  planned ? Launch(cursors_.empty() ? Pass::kOnly : Pass::kSizes) : End();
}

std::optional<Pass> Fill::PassOf(size_t field, Pass pass) const {
  if (HasSizes({field, field + 1})) {
    return pass;
  }
  return pass == Pass::kValues ? std::nullopt : std::optional(Pass::kOnly);
}

uint64_t Fill::PriorityOf(size_t task) const {
  // With sizes to find, no row is complete before all tasks have run, so none must be held back.
  return request_.priority +
         (cursors_.empty() && request_.forwards ? plan_.tasks[task].rows.begin : 0);
}

void Fill::Launch(Pass pass) {
  pass_ = pass;
  std::optional<size_t> own;
  tasks_left_ = 1;
  for (size_t task = 0; task < plan_.tasks.size(); ++task) {
    if (pass == Pass::kValues && !HasSizes(plan_.tasks[task].fields)) {
      continue;
    }
    if (own) {
      ++tasks_left_;
      queue_.Post(PriorityOf(task), Again(task));
    } else {
      own = task;
    }
  }
  own ? RunTask(*own) : EndPass();
}

void Fill::RunTask(size_t index) {
  TaskState& task = tasks_[index];
  const bool begins = task.began_ns == 0;
  bool ends = true;
  if (!begins || (index < failed_task_ && !queue_.cancelled())) {
    task.began_ns = begins ? NowNanoseconds() : task.began_ns;
    try {
      if (!Run(index, pass_)) {
        return;
      }
      task.spent_ns += NowNanoseconds() - std::exchange(task.began_ns, 0);
      ends = pass_ != Pass::kSizes || !HasSizes(plan_.tasks[index].fields);
      if (ends && plan_.tasks[index].samples > 0) {
        listener_->OnSamples(plan_.tasks[index].samples, task.spent_ns);
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (index < failed_task_) {
        error_ = std::current_exception();
        failed_task_ = index;
      }
    }
  }
  // A failed one too, since later tasks may be held back until it is passed.
  if (ends && request_.forwards) {
    Report(index);
  }
  if (--tasks_left_ == 0) {
    EndPass();
  }
}

void Fill::Report(size_t index) {
  std::unique_lock lock(mutex_);
  tasks_[index].done = true;
  const size_t before = first_not_done_;
  while (first_not_done_ < plan_.tasks.size() && tasks_[first_not_done_].done) {
    ++first_not_done_;
  }
  const size_t next = first_not_done_;
  lock.unlock();
  if (next == plan_.tasks.size()) {
    listener_->OnProgress(request_.rows, {plan_.runs.back().group, plan_.runs.back().end()});
  } else if (const Task& task = plan_.tasks[next]; task.rows != plan_.tasks[before].rows) {
    listener_->OnProgress(task.rows.begin,
                          {plan_.runs[task.runs.begin].group, plan_.runs[task.runs.begin].first});
  }
}

void Fill::EndPass() {
  if (pass_ != Pass::kSizes || error_) {
    return End();
  }
  const bool summed = Try([&] {
    sizes_.clear();
    for (size_t field = 0; field + 1 < first_cursor_.size(); ++field) {
      const Cursors cursors = CursorsOf(field);
      const ColumnBuffers& buffers = request_.batch->OfField(field);
      for (size_t depth = 1; depth <= buffers.levels(); ++depth) {
        uint64_t next = buffers.depth(depth).committed;
        for (size_t at = depth - 1; at < cursors.size(); at += buffers.levels()) {
          next = CheckedAdd(next, std::exchange(cursors[at], next));
        }
        sizes_.push_back(next);
      }
    }
  });
  summed ? Grow() : End();
}

template <typename Visit>
void Fill::ForEachSize(const Visit& visit) {
  const uint64_t* size = sizes_.data();
  for (size_t field = 0; field + 1 < first_cursor_.size(); ++field) {
    ColumnBuffers& buffers = request_.batch->OfField(field);
    for (size_t depth = 1; depth <= buffers.levels(); ++depth) {
      visit(buffers, depth, *size++);
    }
  }
}

void Fill::Grow() {
  BatchBuilder& batch = *request_.batch;
  uint64_t more = 0;
  if (Try([&] {
        ForEachSize([&](const ColumnBuffers& buffers, size_t depth, uint64_t slots) {
          more += buffers.BytesToResize(depth, slots);
        });
      })) {
    // One that has waited for its grant has been allowed to grow already.
    if (!std::exchange(waits_for_grant_, false) && !listener_->MayGrow(batch.bytes() + more)) {
      return;
    }
    if (batch.on_resize && !grants_.TryRaise(grant_, {more}, request_.priority)) {
      waits_for_grant_ = true;
      return grants_.Wait(grant_, {more}, queue_, request_.priority, [this] { Grow(); });
    }
    Try([&] {
      ForEachSize([&](ColumnBuffers& buffers, size_t depth, uint64_t slots) {
        buffers.Resize(depth, slots, batch.charge());
      });
    });
  }
  waits_for_grant_ = false;
  grants_.Release(grant_);
  error_ ? End() : Launch(Pass::kValues);
}

void Fill::End() {
  if (!error_) {
    Try([&] {
      for (TaskState& task : tasks_) {
        task.log.ApplyNulls(request_.batch->charge());
      }
      request_.batch->EndPart();
      Check();
    });
  }
  if (error_ && !queue_.cancelled() && Recovers(error_)) {
    return queue_.Suspend(request_.priority, JobQueue::Cause::kOther, [this] { Begin(); })->Arm();
  }
  listener_->OnEnd(std::exchange(error_, nullptr));
}

std::vector<std::shared_ptr<const void>> Fill::TakeStrings() {
  std::vector<std::shared_ptr<const void>> strings;
  for (TaskState& task : tasks_) {
    std::ranges::move(task.log.strings, std::back_inserter(strings));
    task.log.strings.clear();
  }
  return strings;
}

}  // namespace pqfeed
