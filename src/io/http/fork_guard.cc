#include "io/http/fork_guard.h"

#include <pthread.h>

#include <atomic>

namespace pqfeed {
namespace {

/// The waiting fork goes first: busy threads would otherwise hold the lock in turns for ever.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

pthread_rwlock_t fork_lock = kUnlocked;
std::atomic<uint64_t> fork_generation = 0;
/// A guarded thread may itself fork, to run a credential process, and must not wait for itself.
thread_local int guards_held = 0;

void WatchForks() {
  [[maybe_unused]] static const int once = pthread_atfork(
      [] {
        if (guards_held == 0) {
          pthread_rwlock_wrlock(&fork_lock);
        }
      },
      [] {
        if (guards_held == 0) {
          pthread_rwlock_unlock(&fork_lock);
        }
      },
      [] {
        fork_lock = kUnlocked;
        ++fork_generation;
      });
}

}  // namespace

ForkGuard::ForkGuard() {
  WatchForks();
  if (guards_held++ == 0) {
    pthread_rwlock_rdlock(&fork_lock);
  }
}

ForkGuard::~ForkGuard() {
  if (--guards_held == 0) {
    pthread_rwlock_unlock(&fork_lock);
  }
}

uint64_t ForkGeneration() {
  WatchForks();
  return fork_generation;
}

}  // namespace pqfeed
