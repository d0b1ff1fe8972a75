#pragma once

#include <optional>
#include <utility>

#include "engine/row_source.h"

namespace pqfeed {

/// Takes the place of a loader, with every job on the calling thread, so that counts are exact.
class Stepper : Fill::Listener {
 public:
  Stepper(RowSource& reader, IdRange announced, size_t rows, size_t workers = 1)
      : rows_(rows),
        admission_(reader.Admit({.batch_rows = rows, .workers = workers})),
        batch_(reader.format(), rows),
        fill_(reader.NewFill(queue_)),
        ahead_(reader.NewReadAhead(queue_, workers, [announced](std::vector<IdRange>& ids) mutable {
          const bool more = announced.size() > 0;
          ids.insert(ids.end(), more ? 1 : 0, std::exchange(announced, {}));
          return more;
        })) {}
  ~Stepper() { queue_.Stop(); }

  /// Tells the read-ahead, and does all that it asks for.
  void Advance(uint64_t position) {
    ahead_->Report({position, next_, rows_, rows_});
    queue_.SetHorizon(UINT64_MAX);
    std::atomic<bool> idle = false;
    queue_.Post(UINT64_MAX, [&] { idle = true; });
    queue_.WaitUntil(idle, /*helps=*/true);
    queue_.SetHorizon(UINT64_MAX);
  }

  const Batch& Read(uint64_t first) {
    batch_.Begin(rows_);
    batch_.id_ranges().push_back({first, first + rows_});
    ended_ = false;
    fill_->Start({.batch = &batch_, .ids = batch_.id_ranges(), .rows = rows_, .forwards = true},
                 *this);
    queue_.WaitUntil(ended_, /*helps=*/true);
    if (error_) {
      std::rethrow_exception(error_);
    }
    batch_.Seal();
    return batch_;
  }

 private:
  void OnProgress(uint64_t, RowPlace next) override { next_ = next; }
  void OnEnd(std::exception_ptr error) override {
    error_ = std::move(error);
    ended_ = true;
  }

  const size_t rows_;
  const std::shared_ptr<void> admission_;
  JobQueue queue_{0, /*reserves=*/false};
  BatchBuilder batch_;
  const std::unique_ptr<Fill> fill_;
  const std::unique_ptr<ReadAhead> ahead_;
  RowPlace next_;
  std::exception_ptr error_;
  std::atomic<bool> ended_ = false;
};

}  // namespace pqfeed
