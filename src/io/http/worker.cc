#include "io/http/worker.h"

#include <pthread.h>

#include <list>

#include "base/clock.h"
#include "io/http/fork_guard.h"
#include "io/http/task.h"

namespace pqfeed {
namespace {

/// How often requests are looked at for lateness, cancellation and retries that are due.
constexpr uint64_t kTickNs = 10'000'000;

}  // namespace

Error HttpShutDownError() { return {ErrorKind::kCancelled, "remote storage has been shut down"}; }

HttpWorker::HttpWorker(HttpSession& session, std::function<void(size_t)> on_finished)
    : session_(session),
      on_finished_(std::move(on_finished)),
      loop_(std::in_place, session.settings().http),
      thread_([this] { Run(); }) {}

HttpWorker::~HttpWorker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  loop_->Wake();
  thread_.join();
  const ForkGuard guard;
  loop_.reset();
}

void HttpWorker::Add(std::shared_ptr<CallState> request) {
  const std::lock_guard lock(mutex_);
  added_.push_back(std::move(request));
  if (added_.size() == 1) {
    loop_->Wake();
  }
}

void HttpWorker::Run() {
  pthread_setname_np(pthread_self(), "pqfeed-http");
  std::list<HttpTask> tasks;
  std::vector<std::shared_ptr<CallState>> added;
  uint64_t next_tick = 0;
  for (bool stopping = false; !stopping;) {
    loop_->Wait(tasks.empty() ? UINT64_MAX : next_tick);
    const ForkGuard guard;
    // Taken before Work, so that bytes which are waiting for this thread do not pass for silence.
    const uint64_t woke = NowNanoseconds();
    loop_->Work();
    {
      const std::lock_guard lock(mutex_);
      added.swap(added_);
      stopping = stopping_;
    }
    for (std::shared_ptr<CallState>& request : added) {
      HttpTask& task = tasks.emplace_back(session_, *loop_, std::move(request));
      task.Advance(NowNanoseconds());
    }
    added.clear();
    if (woke >= next_tick) {
      next_tick = woke + kTickNs;
      for (HttpTask& task : tasks) {
        task.Advance(woke);
      }
    }
    if (stopping) {
      for (HttpTask& task : tasks) {
        task.Finish({}, std::make_exception_ptr(HttpShutDownError()));
      }
    }
    if (const size_t finished = tasks.remove_if(std::mem_fn(&HttpTask::finished)); finished > 0) {
      on_finished_(finished);
    }
  }
}

}  // namespace pqfeed
