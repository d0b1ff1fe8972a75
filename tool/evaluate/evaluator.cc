#include "evaluate/evaluator.h"

#include <algorithm>
#include <set>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fail.h"
#include "common/statistics.h"
#include "evaluate/datasets.h"
#include "evaluate/measure.h"
#include "evaluate/schedule.h"
#include "evaluate/wording.h"
#include "job/interrupt.h"
#include "job/progress.h"

namespace pqfeed {
namespace {

using Kind = Task::Kind;
using Status = Measurement::Status;

std::string Describe(const Task& task, const Case& measured, uint64_t repeats) {
  const std::string where =
      Cat(measured.backend, measured.layout.empty() ? "" : ", ", measured.layout, ": ");
  if (!task.is_run()) {
    return where + (task.kind == Kind::kVerify ? "verify" : "microbench");
  }
  return Cat(where, task.reader,
             task.is_probe() || task.kind == Kind::kHarness
                 ? ", " + FormatCount(task.accelerators, "accelerator")
                 : "",
             task.kind == Kind::kWarmUp ? ", warm-up" : "",
             task.is_paced() ? "" : " with no compute time",
             repeats > 1 && task.repeat > 0 ? Cat(", run ", task.repeat, " of ", repeats) : "");
}

std::string Describe(const Measurement& measurement) {
  if (measurement.status != Status::kDone) {
    return measurement.error;
  }
  if (measurement.At("/match") == false) {
    return measurement.At("/mismatch/message");
  }
  if (!measurement.task.is_run()) {
    return measurement.task.kind == Kind::kVerify ? "the readers agree" : "done";
  }
  return FormatFigure(measurement.Number("/rates/sustained/samples_per_s_per_accelerator")) +
         " samples/s, start-up included";
}

class Evaluator {
 public:
  Evaluator(const EvaluationSettings& settings, const std::vector<CasePlan>& plans,
            const std::string& token, Record& record, const std::function<void()>& save,
            Collective& ranks)
      : settings_(settings),
        plans_(plans),
        record_(record),
        save_(save),
        ranks_(ranks),
        datasets_(settings, token, ranks),
        progress_("evaluate", 0, ranks.rank() == 0) {}

  void Run() {
    for (index_ = 0; index_ < plans_.size(); ++index_) {
      ready_.reset();
      for (const Task& task : TasksOf(settings_, record_, index_)) {
        if (task.kind == Kind::kProbe) {
          while (const std::optional<Task> probe = NextProbe(record_, measured(), task.reader)) {
            Do(*probe);
          }
        } else if (Wanted(task, record_, measured())) {
          Do(task);
        }
      }
      const std::string& name = plan().dataset_name;
      if (std::none_of(plans_.begin() + index_ + 1, plans_.end(),
                       [&](const CasePlan& later) { return later.dataset_name == name; })) {
        datasets_.Release(name);
      }
    }
  }

 private:
  const CasePlan& plan() const { return plans_[index_]; }
  Case& measured() { return record_.cases[index_]; }

  /// Shows the time left during work that should take `expected_s`, and is part of what is left.
  std::function<void(std::optional<double>)> Countdown(const std::string& label,
                                                       double expected_s) {
    progress_.SetLabel(label);
    const double later_s =
        std::max(0.0, SecondsFrom(index_, made_, settings_, plans_, record_) - expected_s);
    return [this, expected_s, later_s, start = NowNanoseconds()](std::optional<double> left_s) {
      const double guess_s = std::max(1.0, expected_s - Seconds(NowNanoseconds() - start));
      progress_.SetLeft(later_s + std::max(left_s.value_or(0), guess_s));
    };
  }

  void Do(const Task& task) {
    if (ranks_.Any(Interrupted())) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    if (!ready_) {
      const auto countdown =
          Countdown(measured().backend + ": preparing the data", SecondsToMake(plan()));
      ready_ = datasets_.Prepare(plan(), measured(), [&] { countdown({}); });
      made_.insert(plan().dataset_name);
    }
    if (!ready_) {
      return;
    }
    const uint64_t more = task.kind == Kind::kNoCompute ? settings_.top_rate_repeats : 0;
    const std::string label = Describe(task, measured(), std::max(record_.repeats, more));
    Measurement measurement =
        Measure(task, *ready_, settings_,
                Countdown(label, ExpectedSeconds(task, *ready_, settings_, ranks_.size())), ranks_);
    if (measurement.status == Status::kInterrupted) {
      Fail(ErrorKind::kCancelled, "interrupted");
    }
    if (ranks_.rank() == 0) {
      Say(label + ": " + Describe(measurement));
    }
    measured().measurements.push_back(std::move(measurement));
    save_();
  }

  const EvaluationSettings& settings_;
  const std::vector<CasePlan>& plans_;
  Record& record_;
  const std::function<void()>& save_;
  Collective& ranks_;
  Datasets datasets_;
  std::set<std::string> made_;
  Progress progress_;
  size_t index_ = 0;
  std::optional<ReadyCase> ready_;
};

}  // namespace

void Evaluate(const EvaluationSettings& settings, const std::vector<CasePlan>& plans,
              const std::string& token, Record& record, const std::function<void()>& save,
              Collective& ranks) {
  // Several ranks must stop at the same point, so they do so only where they agree to.
  const CancelScope scope(ranks.size() > 1 ? nullptr : CancelScope::Current());
  record.failure.clear();
  try {
    Evaluator(settings, plans, token, record, save, ranks).Run();
    record.complete = true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) {
      record.failure = error.what();
      try {
        save();
      } catch (const Error& also) {
        Warn(also.what());
      }
      throw;
    }
  }
}

}  // namespace pqfeed
