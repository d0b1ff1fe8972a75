#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/memory_budget.h"
#include "batch/composition.h"
#include "engine/producer.h"
#include "plan/grouping.h"

namespace pqfeed {

/// Goes through one rank's steps of a recipe: it draws rows from the sources as the schedule says,
/// and groups them. The engine's threads read the sources. For one thread, but for worker_stats.
class RankWalk {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  struct Step {
    std::vector<RowPick> picks;
    /// What the picks point at.
    std::vector<std::shared_ptr<const void>> kept;
  };

  /// The mix and the composition must outlive it.
  RankWalk(const Mixture& mix, MixOrder order, Composition& composition);

  void Start(uint64_t epoch, const Bookmark& from);
  /// Empty if rows have not come by the deadline, or if it needs_steps().
  std::optional<Step> Next(Deadline deadline);
  /// It cannot go on before it is told the steps of all ranks, and has read all its rows.
  bool needs_steps() const { return !knows_steps_ && grouping_->own_steps(); }
  void SetSteps(uint64_t steps);
  /// Gives back the sources' threads and memory, until more rows are needed.
  void Close();

  const MixOrder& order() const { return order_; }
  const Grouping& grouping() const { return *grouping_; }
  std::vector<std::string> Advice() const;
  std::vector<WorkerStats> worker_stats();

 private:
  /// A batch of a source's own order.
  struct Chunk {
    std::unique_ptr<SourceRows> rows;
    Reservation charge;
    /// Among the source's rows, its first; among the rank's, the end of those drawn from it.
    uint64_t first = 0;
    uint64_t drawn_end = 0;
  };

  struct Lane {
    /// Null if the rank has no rows of this source.
    std::unique_ptr<Producer> producer;
    std::optional<Cursor> cursor;
    std::map<uint64_t, uint64_t> cuts;
    /// Those that steps may still draw on.
    std::deque<std::shared_ptr<Chunk>> chunks;
  };

  void Open();
  void StartReading();
  bool Draw(Deadline deadline);
  bool Fetch(size_t lane, Deadline deadline);

  const Mixture& mix_;
  MixOrder order_;
  Composition& composition_;
  /// Guards the producers' lives.
  std::mutex mutex_;
  std::vector<Lane> lanes_;
  bool is_reading_ = false;
  Schedule schedule_;
  std::unique_ptr<Grouping> grouping_;
  bool knows_steps_ = false;
  /// The rank's rows from the bookmark's on.
  std::deque<std::pair<const SourceRows*, size_t>> rows_;
};

}  // namespace pqfeed
