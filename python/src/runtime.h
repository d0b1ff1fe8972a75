#pragma once

#include <nanobind/nanobind.h>
#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>

namespace pqfeed::python {

namespace nb = nanobind;

/// Runs `work` with the GIL released. It must not touch Python objects.
void WithoutGil(const std::function<void()>& work);

/// WithoutGil for work that may wait long: Ctrl-C cancels it, and raises once it has stopped.
void Interruptibly(const std::function<void()>& work);

/// The same without a thread of its own, for work that calls PollForCancel wherever it waits.
void PollingForSignals(const std::function<void()>& work);

/// Lets one thread end the native waits of others, which then raise.
class Cancellation {
 public:
  /// Puts the calling thread's waits under it for the rest of that thread's life.
  void Enter() const;
  void Cancel() { *flag_ = true; }
  bool cancelled() const { return *flag_; }

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

/// getpid() without the system call.
pid_t ProcessId();

/// Keeps a part of the core alive for a Python object. Used with the GIL held.
///
/// A forked child has none of the parent's threads, and perhaps locks that they held, so there the
/// part is leaked and never touched. Parts that are left when the interpreter ends are destroyed
/// then, so that no thread of ours runs while Arrow is unloaded.
class CoreOwner {
 public:
  explicit CoreOwner(std::shared_ptr<const void> part);
  ~CoreOwner();
  CoreOwner(const CoreOwner&) = delete;
  CoreOwner& operator=(const CoreOwner&) = delete;

  /// Once, when the module is imported.
  static void InstallProcessHooks();

 private:
  static void AtInterpreterExit();

  std::unique_ptr<std::shared_ptr<const void>> part_;
  pid_t process_;
};

}  // namespace pqfeed::python
