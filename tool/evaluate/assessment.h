#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "evaluate/capacity.h"
#include "evaluate/record.h"
#include "evaluate/verdict.h"

namespace pqfeed {

/// One reader on one case. After a capacity search, its headroom is the search's.
struct Outcome : Trial {
  /// The counts that the search has judged, this one first.
  std::vector<Trial> trials;
  std::optional<Capacity> capacity;

  /// The largest count that passed; null if none did.
  const Trial* at_capacity() const;
};

/// The record must outlive it.
Outcome AssessReader(const Record& record, const Case& measured, const std::string& reader);

using Outcomes = std::vector<const Outcome*>;

/// The answer to one of the two questions, from the worst backend.
struct Answer {
  /// Where no reader that answers the question was run, another one on that backend.
  const Outcome* who = nullptr;
  bool was_run = false;
  Judgement judgement;
};

/// Some cases that are judged together: a layout or, in a plan, a workload with one size of row
/// group.
struct Group {
  Outcomes outcomes;
  Answer persistent;
  Answer format;

  const Case& first() const { return *outcomes.front()->measured; }
};

/// The installation that a plan's page scales its figures to.
struct Projection {
  uint64_t accelerators_per_host = 8;
  uint64_t hosts = 1;
  /// Of the first evaluation's workload; 0 if the plan does not say.
  uint64_t dataset_bytes = 0;
};

/// What a plan adds to its evaluations.
struct PlanHeader {
  std::string title;
  /// The author's remarks, such as what was left out.
  std::vector<std::string> notes;
  Projection projection;
  /// The words after "pqfeed" that ran it.
  std::vector<std::string> arguments;
};

/// One record, several side by side or a plan's, with all that follows from them.
class Assessment {
 public:
  explicit Assessment(std::vector<Record> records, std::optional<PlanHeader> plan = std::nullopt);
  Assessment(const Assessment&) = delete;
  Assessment& operator=(const Assessment&) = delete;

  const std::vector<Record>& records() const { return records_; }
  const std::optional<PlanHeader>& plan() const { return plan_; }
  /// Records that were not made together have no common verdict to give.
  bool side_by_side() const { return !plan_ && records_.size() > 1; }
  const std::deque<Outcome>& outcomes() const { return outcomes_; }
  /// The first is the base layout.
  const std::vector<Group>& groups() const { return groups_; }
  /// The format's worst answer on the base layouts or, in a plan, for the first workload, unless
  /// readers disagreed anywhere.
  const Answer& overall() const { return overall_; }

 private:
  const std::vector<Record> records_;
  const std::optional<PlanHeader> plan_;
  std::deque<Outcome> outcomes_;
  std::vector<Group> groups_;
  Answer overall_;
};

/// Those with the same key, in the order first met.
std::vector<Outcomes> Partition(const Outcomes& outcomes,
                                const std::function<std::string(const Outcome&)>& key);

/// What feeding one accelerator at full utilization takes, scaled from a run's costs per sample,
/// with the keys of `needs` in results.json; null if that is not known.
Json NeedsOf(const Trial& trial);

}  // namespace pqfeed
