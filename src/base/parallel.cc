#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/cancel.h"

namespace pqfeed {

void ParallelFor(size_t count, size_t threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  size_t failed_index = count;

  const auto drain = [&, flag = CancelScope::Current()] {
    const CancelScope scope(flag);
    for (size_t index = next++; index < count; index = next++) {
      try {
        ThrowIfCancelled();
        work(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (index < failed_index) {
          failed_index = index;
          failure = std::current_exception();
        }
      }
    }
  };

  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < std::min(threads, count); ++i) {
      try {
        helpers.emplace_back(drain);
      } catch (const std::system_error&) {
        break;  // out of threads: those we have do the same work
      }
    }
    drain();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace pqfeed
