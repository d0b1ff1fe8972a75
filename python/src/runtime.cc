#include "runtime.h"

#include <cxxabi.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <future>
#include <thread>
#include <unordered_set>

#include "base/cancel.h"
#include "pqfeed/storage_options.h"

namespace pqfeed::python {
namespace {

constexpr auto kSignalInterval = std::chrono::milliseconds(50);

std::atomic<bool> exiting = false;
std::atomic<int> calls_in_progress = 0;
pid_t process_id = getpid();
thread_local std::shared_ptr<std::atomic<bool>> cancellation;

/// Guarded by the GIL.
std::unordered_set<CoreOwner*>& LiveOwners() {
  static auto* owners = new std::unordered_set<CoreOwner*>;
  return *owners;
}

void RetakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (const abi::__forced_unwind&) {
    // An exiting Python kills its daemon threads here. Unwinding through C++ would abort the
    // process, so park the thread, as Python itself does from 3.14 on.
    while (true) {
      pause();
    }
  }
}

/// Python runs signal handlers only on its main thread, whose id is the process's.
bool HandlesSignals() {
  return syscall(SYS_gettid) == getpid();  // gettid() is newer than the wheel's glibc
}

}  // namespace

void WithoutGil(const std::function<void()>& work) {
  ++calls_in_progress;
  PyThreadState* thread = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    const CancelScope scope(cancellation ? cancellation.get() : &exiting);
    work();
  } catch (...) {
    error = std::current_exception();
  }
  --calls_in_progress;
  RetakeGil(thread);
  if (error) {
    std::rethrow_exception(error);
  }
}

void Interruptibly(const std::function<void()>& work) {
  if (!HandlesSignals()) {
    WithoutGil(work);
    return;
  }
  std::atomic<bool> cancelled = false;
  std::future<void> done = std::async(std::launch::async, [&] {
    const CancelScope scope(&cancelled);
    work();
  });
  for (bool ready = false; !ready;) {
    WithoutGil([&] { ready = done.wait_for(kSignalInterval) == std::future_status::ready; });
    if (!ready && PyErr_CheckSignals() != 0) {
      cancelled = true;
      WithoutGil([&] { done.wait(); });
      throw nb::python_error();
    }
  }
  done.get();
}

void PollingForSignals(const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  const std::function<void()> poll = [last = Clock::now()]() mutable {
    if (Clock::now() - last > kSignalInterval && HandlesSignals()) {
      last = Clock::now();
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) {
        throw nb::python_error();
      }
    }
  };
  WithoutGil([&] {
    const CancelScope scope(CancelScope::Current(), &poll);
    work();
  });
}

void Cancellation::Enter() const { cancellation = flag_; }

pid_t ProcessId() { return process_id; }

CoreOwner::CoreOwner(std::shared_ptr<const void> part)
    : part_(std::make_unique<std::shared_ptr<const void>>(std::move(part))), process_(getpid()) {
  LiveOwners().insert(this);
}

CoreOwner::~CoreOwner() {
  LiveOwners().erase(this);
  if (process_ != getpid()) {
    [[maybe_unused]] const auto* leaked = part_.release();
  }
}

void CoreOwner::InstallProcessHooks() {
  pthread_atfork(nullptr, nullptr, [] {
    calls_in_progress = 0;
    process_id = getpid();
  });
  Py_AtExit(&CoreOwner::AtInterpreterExit);
}

void CoreOwner::AtInterpreterExit() {
  exiting = true;
  while (calls_in_progress > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (CoreOwner* owner : LiveOwners()) {
    if (owner->process_ == getpid()) {
      owner->part_.reset();
    }
  }
  ShutDownS3();
}

}  // namespace pqfeed::python
