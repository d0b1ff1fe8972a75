#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "plan/cursor.h"

namespace pqfeed {

/// All that reads one order for a Loader, whose methods these are.
class Producer {
 public:
  virtual ~Producer() = default;

  /// The start of its order.
  virtual const Cursor& start() const = 0;
  virtual std::vector<std::string> Advice() const = 0;
  virtual void Start(const Cursor& from) = 0;
  virtual bool WaitFor(std::chrono::nanoseconds timeout) = 0;
  /// Moves the cursor that it was started from past the batch.
  virtual std::shared_ptr<const Batch> Next(Cursor& cursor) = 0;
  virtual void Cancel() = 0;
  virtual std::vector<WorkerStats> worker_stats() = 0;
};

/// The reader must outlive it. `start` is of the order.
std::unique_ptr<Producer> NewOrderProducer(Reader& reader, Order order, const Cursor& start);

}  // namespace pqfeed
