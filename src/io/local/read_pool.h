#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "io/store.h"

namespace pqfeed {

/// Threads that make blocking reads on behalf of others, in the order asked. Thread-safe. A thread
/// starts when all are busy, and ends when it has long been idle.
///
/// Of many large reads, half are held back. Some disks finish all that they were given at once, and
/// would then stand idle until those bytes had been used and new reads asked for.
class ReadPool {
 public:
  /// No read is held back while less than this is in flight.
  static constexpr uint64_t kLeastInFlight = 16 << 20;

  explicit ReadPool(size_t most_threads);
  ~ReadPool();

  /// Whoever waits for a read that no thread has taken yet makes it.
  std::unique_ptr<PendingRead> Submit(uint64_t bytes, std::function<void()> read);

 private:
  struct Queue;
  struct Job;
  class Ticket;

  std::shared_ptr<Queue> queue_;
};

}  // namespace pqfeed
