#include "evaluate/assessment.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "evaluate/wording.h"

namespace pqfeed {
namespace {

/// Sorts from worst to best.
std::tuple<Verdict, double, double> Merit(const Answer& answer) {
  return {answer.judgement.verdict, answer.who->headroom,
          answer.who->top_rate.value_or(Spread{}).mean};
}

/// The best reader on one backend, each counted with its worst result there.
Answer AnswerOn(const Outcomes& backend, const std::string& only_reader) {
  std::vector<Answer> readers;
  for (const Outcomes& runs : Partition(backend, &Outcome::reader)) {
    if (only_reader.empty() ? !runs[0]->is_reference() : runs[0]->reader == only_reader) {
      const Outcome* worst = std::ranges::min(
          runs, {}, [](const Outcome* own) { return Merit({own, true, own->judgement}); });
      readers.push_back({worst, true, worst->judgement});
    }
  }
  if (readers.empty()) {
    return {backend.front(),
            false,
            {Verdict::kInconclusive, only_reader.empty()
                                         ? "No reader that decodes samples was run."
                                         : Cat("The ", only_reader, " reader was not run.")}};
  }
  return std::ranges::max(readers, {}, Merit);
}

Answer AnswerOf(Outcomes outcomes, const std::string& only_reader) {
  const auto unfinished =
      std::ranges::find_if(outcomes, [](const Outcome* own) { return !own->record->complete; });
  const Record* stopped = unfinished != outcomes.end() ? (*unfinished)->record : nullptr;
  const auto in_memory = [](const Outcome* own) { return own->measured->storage.in_memory; };
  if (!std::ranges::all_of(outcomes, in_memory)) {
    std::erase_if(outcomes, in_memory);
  }
  std::vector<Answer> answers;
  for (const Outcomes& backend :
       Partition(outcomes, [](const Outcome& own) { return own.measured->backend; })) {
    answers.push_back(AnswerOn(backend, only_reader));
  }
  Answer answer = std::ranges::min(answers, {}, Merit);
  if (stopped != nullptr && !stopped->single_run) {
    answer.judgement = {Verdict::kInconclusive,
                        stopped->failure.empty()
                            ? "The evaluation was interrupted before everything was measured."
                            : "An error stopped the evaluation: " + stopped->failure + "."};
  }
  return answer;
}

}  // namespace

const Trial* Outcome::at_capacity() const {
  const auto found =
      std::ranges::find(trials, capacity.value_or(Capacity{}).accelerators, &Trial::accelerators);
  return found == trials.end() ? nullptr : &*found;
}

Outcome AssessReader(const Record& record, const Case& measured, const std::string& reader) {
  Outcome outcome{JudgeReader(record, measured, reader)};
  if (std::ranges::count(measured.capacity_readers, reader) == 0) {
    return outcome;
  }
  outcome.trials = {static_cast<const Trial&>(outcome)};
  for (const Measurement& run : measured.measurements) {
    if (run.task.reader == reader && run.task.is_probe() &&
        std::ranges::count(outcome.trials, run.task.accelerators, &Trial::accelerators) == 0) {
      outcome.trials.push_back(JudgeReader(record, measured, reader, run.task.accelerators));
    }
  }
  outcome.capacity = ConcludeSearch(outcome.trials, record.max_accelerators);
  if (outcome.capacity->accelerators >= record.accelerators) {
    outcome.headroom = outcome.capacity->headroom / static_cast<double>(record.accelerators);
  }
  return outcome;
}

std::vector<Outcomes> Partition(const Outcomes& outcomes,
                                const std::function<std::string(const Outcome&)>& key) {
  std::map<std::string, size_t> places;
  std::vector<Outcomes> parts;
  for (const Outcome* outcome : outcomes) {
    const size_t place = places.emplace(key(*outcome), places.size()).first->second;
    parts.resize(places.size());
    parts[place].push_back(outcome);
  }
  return parts;
}

Assessment::Assessment(std::vector<Record> records, std::optional<PlanHeader> plan)
    : records_(std::move(records)), plan_(std::move(plan)) {
  Outcomes all;
  for (const Record& record : records_) {
    for (const Case& measured : record.cases) {
      for (const std::string& reader : measured.readers) {
        all.push_back(&outcomes_.emplace_back(AssessReader(record, measured, reader)));
      }
    }
  }
  const auto demand = [](const Case& c) {
    return Cat(c.target.workload, " ", FormatFigure(c.target.pass_rate()), " ",
               c.dataset.sample_bytes);
  };
  const auto key = [&](const Outcome& own) {
    return plan_ ? Cat(demand(*own.measured), " ", own.measured->dataset.group_rows)
                 : Cat(own.record - records_.data(), " ", own.measured->layout);
  };
  std::vector<Answer> deciding;
  for (const Outcomes& outcomes : Partition(all, key)) {
    const Group& group =
        groups_.emplace_back(outcomes, AnswerOf(outcomes, "persistent"), AnswerOf(outcomes, ""));
    if (plan_ ? demand(group.first()) == demand(groups_.front().first())
              : &group.first() == outcomes.front()->record->cases.data()) {
      deciding.push_back(group.format);
    }
  }
  overall_ = std::ranges::min(deciding, {}, Merit);
  for (const Outcome* outcome : all) {
    if (outcome->measured->samples_differ() && !outcome->is_reference()) {
      overall_ = {outcome, true, outcome->judgement};
    }
  }
}

Json NeedsOf(const Trial& trial) {
  const Measurement* run = trial.last_run();
  // A run with compute time may end in the middle of what it has fetched.
  const auto fetched = [](const Measurement* own) {
    return Ratio(own->Number("/io/bytes"), own->Number("/samples"));
  };
  if (run != nullptr && !trial.unpaced.empty() &&
      trial.unpaced.back()->status == Measurement::Status::kDone &&
      fetched(run) > 1.05 * fetched(trial.unpaced.back())) {
    run = trial.unpaced.back();
  }
  // A stopped run has paid for batches that it never delivered.
  if (run == nullptr || run->status != Measurement::Status::kDone || !run->Find("/cpu_s") ||
      run->Number("/samples") == 0 || trial.target().full_rate() == 0) {
    return nullptr;
  }
  const double runs_per_s = trial.target().full_rate() / run->Number("/samples");
  const std::string seen = run->storage_pointer();
  const double seen_reads = run->Number(seen + "/reads");
  return {{"cores", run->Number("/cpu_s") * runs_per_s},
          {"memory_bytes", Ratio(run->Number("/peak_rss_bytes"), trial.accelerators)},
          {"storage_bytes_per_s", run->Number("/io/bytes") * runs_per_s},
          {"iops", run->Number("/io/reads") * runs_per_s},
          {"request_bytes", Ratio(run->Number("/io/bytes"), run->Number("/io/reads"))},
          {"storage_iops", seen_reads > 0 ? Json(seen_reads * runs_per_s) : Json()},
          {"storage_request_bytes",
           seen_reads > 0 ? Json(run->Number(seen + "/bytes") / seen_reads) : Json()}};
}

}  // namespace pqfeed
