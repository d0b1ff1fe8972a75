#include "evaluate/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "evaluate/wording.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

using Kind = Task::Kind;
using Status = Measurement::Status;
using Runs = std::vector<const Measurement*>;

constexpr const char* kSustainedRate = "/rates/sustained/samples_per_s_per_accelerator";

/// Over the runs that took a step and have the figure.
template <typename Figure>
std::optional<Spread> Over(const Runs& runs, Figure figure) {
  std::vector<double> values;
  for (const Measurement* run : runs) {
    if (const std::optional<double> value = figure(*run); value && run->Number("/samples") > 0) {
      values.push_back(*value);
    }
  }
  return SpreadOf(values);
}

double FirstBatchSeconds(const Measurement& run) {
  const std::optional<double> first_s = run.Find("/first_batch_s");
  return first_s ? std::max(0.0, *first_s - run.Number("/open_s")) : run.seconds();
}

/// The most rows that the reader may have to fetch before it delivers one.
double MostRowsPerLoad(const Measurement& run, const Case& measured) {
  if (run.task.reader == "reopen" || run.task.reader == "handle" ||
      measured.target.order == "samples shuffled") {
    return 1;
  }
  return std::max<double>({1, static_cast<double>(measured.dataset.group_rows),
                           Ratio(measured.target.window_bytes, measured.dataset.sample_bytes)});
}

/// The utilization that DLIO would count over a long run. `persistent` waits whenever it starts a
/// row group, and is charged the share of such a wait that this run did not get to.
std::optional<double> SteadyAu(const Measurement& run, const Case& measured) {
  const std::optional<double> au_percent = run.Find("/au_percent");
  const Target& target = measured.target;
  if (!au_percent || *au_percent <= 0) {
    return au_percent;
  }
  if (run.task.reader != "persistent" || target.order == "samples shuffled" ||
      target.window_bytes > 0) {
    return std::max(*au_percent, run.Number("/part/longer_au_percent"));
  }
  const double groups =
      static_cast<double>(run.steps() * target.batch_size) / MostRowsPerLoad(run, measured);
  const double compute_s = run.steps() * target.computation_time_s;
  const double first_wait_s = FirstBatchSeconds(run) - target.prefetch * target.computation_time_s;
  const double waited = 100 / *au_percent - 1;
  return 100 / (1 + (groups > 1 ? waited * groups / (std::ceil(groups) - 1)
                                : waited + Ratio(std::max(0.0, first_wait_s) * groups, compute_s)));
}

/// The rate from before the first read, as it would be on the dataset's longer rows.
double SustainedRate(const Measurement& run) {
  return run.Number(kSustainedRate) *
         std::min(1.0, run.Find("/part/row_size").value_or(1) /
                           run.Find("/part/long_row_size").value_or(1));
}

/// The most of the pass rate that a stopped run could still have reached, had every remaining batch
/// been ready at once. Where its first load would have served more steps, those count too.
double BestShare(const Measurement& run, const Case& measured) {
  const Target& target = measured.target;
  const double step_s = target.computation_time_s;
  const double planned_s = std::max(run.nominal_s, StepsNeeded(target.prefetch) * step_s);
  const double load_s = Ratio(MostRowsPerLoad(run, measured), target.full_rate());
  const double threshold = target.au_percent / 100;
  if (!run.task.is_paced()) {
    return std::max(StepsNeeded(target.prefetch) * step_s, load_s) /
           (std::max(1e-9, run.seconds()) * threshold);
  }
  const double first_s = FirstBatchSeconds(run);
  const double later_s = run.seconds() - first_s - (run.Number("/steps") + 1) * step_s;
  const double waited_s = std::max(0.0, later_s) + first_s * std::min(1.0, planned_s / load_s);
  return planned_s / (planned_s + waited_s) / threshold;
}

class Judge {
 public:
  explicit Judge(Trial& trial) : trial_(trial), target_(trial.target()), runs_(trial.paced) {
    runs_.insert(runs_.end(), trial.unpaced.begin(), trial.unpaced.end());
    WorkOutRates();
    WorkOutHeadroom();
  }

  Judgement Decide() const {
    const Case& measured = *trial_.measured;
    if (!trial_.is_reference() && measured.samples_differ()) {
      return {Verdict::kNoGo, "The readers did not deliver the same samples."};
    }
    if (!measured.obstacle.empty()) {
      return {Verdict::kInconclusive, measured.obstacle, Limit::kMemory};
    }
    if (const Measurement* refused = RunThatWas(Status::kNoMemory)) {
      return {Verdict::kInconclusive, Cat("It did not fit in memory: ", refused->error, "."),
              Limit::kMemory};
    }
    if (RunsAreMissing()) {
      return {Verdict::kInconclusive,
              trial_.record->failure.empty()
                  ? "The evaluation was interrupted before its runs were finished."
                  : "An error stopped the evaluation before its runs were finished."};
    }
    return target_.pass_rate() > 0 ? AgainstDemand() : WithoutDemand();
  }

 private:
  void WorkOutRates() {
    const Case& measured = *trial_.measured;

    const std::optional<Spread> paced = Over(trial_.paced, SustainedRate);
    const double shown = paced ? paced->min : 0;
    trial_.top_rate = Over(trial_.unpaced, [&](const Measurement& run) {
      return std::max(shown, SustainedRate(run));
    });
    trial_.top_rate = trial_.top_rate ? trial_.top_rate : paced;
    trial_.au_percent =
        Over(trial_.paced, [](const Measurement& run) { return run.Find("/au_percent"); });
    steady_au_ =
        Over(trial_.paced, [&](const Measurement& run) { return SteadyAu(run, measured); });
    trial_.rate = Over(trial_.paced, [&](const Measurement& run) {
      return std::min(
          SteadyAu(run, measured).value_or(100) / 100 * target_.full_rate(),
          trial_.unpaced.empty() ? SustainedRate(run) : trial_.top_rate.value_or(Spread{}).mean);
    });
    if (const Measurement* run = trial_.last_run();
        run != nullptr && !trial_.top_rate && run->status == Status::kTimedOut) {
      const double under_way = static_cast<double>((target_.prefetch + 1) * target_.batch_size);
      trial_.rate_bound =
          Ratio(std::max(under_way, MostRowsPerLoad(*run, measured)), run->seconds());
    }
    // No client can see a server's cache, but we know that ours was left warm.
    trial_.cached = AnyRunHas("/cached", true) ||
                    (measured.storage.own_server && measured.storage.keeps_page_cache());
    trial_.steps = runs_.empty() ? 0 : std::ranges::min(runs_, {}, &Measurement::steps)->steps();
  }

  void WorkOutHeadroom() {
    const Case& measured = *trial_.measured;
    trial_.headroom = trial_.top_rate ? Ratio(trial_.top_rate->mean, target_.pass_rate()) : 0;
    // With compute time a reader can wait in turns with the accelerator, and fail below its top
    // rate.
    const bool stalls = steady_au_ && steady_au_->mean < target_.au_percent;
    const bool only_stalls = stalls && trial_.headroom >= 1;
    if (stalls) {
      trial_.headroom = std::min(trial_.headroom, steady_au_->mean / target_.au_percent);
    }
    for (const Measurement* run : runs_) {
      if (run->status == Status::kTimedOut && run->steps() < StepsNeeded(target_.prefetch) &&
          target_.pass_rate() > 0 && !run->result->is_null()) {
        best_share_ = std::min(best_share_, BestShare(*run, measured));
      }
    }
    trial_.headroom = best_share_ < 1 ? std::min(trial_.headroom, best_share_) : trial_.headroom;
    const Runs& shown = only_stalls || trial_.unpaced.empty() ? trial_.paced : trial_.unpaced;
    if (!shown.empty()) {
      trial_.limiting_run = std::ranges::min(
          shown, {}, [](const Measurement* run) { return run->Number(kSustainedRate); });
      trial_.load = LoadOf(*trial_.limiting_run, target_);
    }
  }

  const Measurement* RunThatWas(Status status) const {
    const auto found = std::ranges::find(runs_, status, &Measurement::status);
    return found == runs_.end() ? nullptr : *found;
  }

  bool AnyRunHas(const char* pointer, const Json& value) const {
    return std::ranges::any_of(runs_, [&](const auto* run) { return run->At(pointer) == value; });
  }

  bool RunsAreMissing() const {
    const Record& record = *trial_.record;
    if (runs_.empty() || RunThatWas(Status::kInterrupted) != nullptr) {
      return true;
    }
    if (record.complete || runs_.front()->task.is_probe()) {
      return false;
    }
    const bool far_behind =
        !trial_.paced.empty() && FarBehind(*trial_.paced.back(), *trial_.measured);
    return (far_behind ? trial_.paced : trial_.unpaced).size() < record.repeats;
  }

  /// What was measured against what was needed, as the end of a sentence.
  std::string Figures() const {
    std::vector<std::string> parts;
    if (const std::optional<Spread> utilization = trial_.utilization_percent()) {
      parts.push_back(Cat("utilization was ", FormatAu(*utilization),
                          fmt::format(" ({:g}% needed)", target_.au_percent)));
    }
    if (trial_.top_rate && !trial_.unpaced.empty()) {
      parts.push_back(Cat(
          "the top rate was ", FormatSpread(*trial_.top_rate), " samples/s",
          target_.pass_rate() > 0 ? Cat(" (", FormatFigure(target_.pass_rate()), " needed)") : ""));
    }
    return parts.empty() ? "." : Cat(": ", FormatList(parts), ".");
  }

  Judgement Inconclusive(const std::string& finding, Limit limit = Limit::kNotFound) const {
    return {Verdict::kInconclusive, finding + Figures(), limit};
  }

  Judgement FellBehind(const std::string& finding) const {
    // Where rows differ in size, the epoch as a whole may pass although its longer rows do not.
    const double longer = trial_.limiting_run->Find("/part/row_size").value_or(1);
    const double spread =
        std::max(longer, trial_.limiting_run->Find("/part/long_row_size").value_or(1)) /
        std::min(1.0, longer);
    if (spread > 1.25 && trial_.headroom * spread >= 1) {
      return Inconclusive(
          "The files' rows differ too much in size for a part to stand for all; shuffle them with "
          "reader.sample_shuffle=blocks, or give the --runtime of a whole epoch");
    }
    const double achieved = trial_.top_rate
                                ? trial_.headroom
                                : std::min(best_share_, trial_.rate_bound / target_.pass_rate());
    const Cause cause = Diagnose(trial_.load, achieved);
    return {cause.limit == Limit::kContention ? Verdict::kInconclusive : Verdict::kNoGo,
            Cat(finding, Figures(), " ", Describe(cause)), cause.limit};
  }

  /// The paced runs' rate is only a lower bound of the top rate, so it can pass but not fail.
  bool EitherIs(Standing standing) const {
    return (steady_au_ && Compare(*steady_au_, target_.au_percent) == standing) ||
           (trial_.top_rate && !trial_.unpaced.empty() &&
            Compare(*trial_.top_rate, target_.pass_rate()) == standing);
  }

  std::string Stopped() const {
    return Cat("It was stopped at the time limit after ", FormatCount(trial_.steps, "step"));
  }

  Judgement WithoutDemand() const {
    const Cause cause = Diagnose(trial_.load, 1);
    const bool stopped = RunThatWas(Status::kTimedOut) != nullptr;
    return {Verdict::kNone,
            Cat(stopped ? Stopped() + ", so its rate errs low. " : "",
                trial_.cached ? "A cache supplied some of the bytes. " : "", Describe(cause)),
            cause.limit};
  }

  Judgement AgainstDemand() const {
    const uint64_t needed = StepsNeeded(target_.prefetch);
    if (best_share_ < 1) {
      return FellBehind(Stopped() + ", too far behind to pass");
    }
    if (trial_.steps < needed) {
      return Inconclusive(RunThatWas(Status::kTimedOut) != nullptr
                              ? Cat(Stopped(), ", and a verdict needs ", needed,
                                    "; raise --runtime or --time-limit")
                              : Cat("An epoch had only ", FormatCount(trial_.steps, "step"),
                                    ", and a verdict needs ", needed,
                                    "; use more data or a smaller reader.batch_size"));
    }
    if (EitherIs(Standing::kBelow)) {
      return FellBehind("It did not keep up");
    }
    if (EitherIs(Standing::kWithinSpread)) {
      return Inconclusive("The runs fall too near the threshold to tell");
    }
    if (!steady_au_ && !trial_.is_reference()) {
      return Inconclusive("No run with compute time was made");
    }
    if (trial_.headroom < 1) {
      return Inconclusive(
          "Only what was read ahead let it pass, and its top rate was not measured");
    }
    if (trial_.cached) {
      return Inconclusive("The pass was cached, since storage supplied under 95% of the bytes",
                          Limit::kCache);
    }
    if (AnyRunHas("/cached", nullptr)) {
      return Inconclusive("It is unknown whether storage or the page cache supplied the bytes",
                          Limit::kCache);
    }
    if (!trial_.is_reference() && !trial_.verified()) {
      const Measurement* verify = trial_.measured->Find({Kind::kVerify});
      return Inconclusive(
          Cat("The samples were not verified",
              verify != nullptr && !verify->error.empty() ? " (" + verify->error + ")" : ""));
    }
    return {Verdict::kGo, "It kept up" + Figures()};
  }

  Trial& trial_;
  const Target& target_;
  Runs runs_;
  std::optional<Spread> steady_au_;
  /// The least BestShare of the runs that were stopped too soon for their figures to tell.
  double best_share_ = 1;
};

}  // namespace

std::string_view Name(Verdict verdict) {
  constexpr std::array kNames = {"NO-GO", "INCONCLUSIVE", "–", "GO"};
  return kNames.at(static_cast<size_t>(verdict));
}

bool Trial::verified() const {
  const Json& verify = measured->ResultOf(Kind::kVerify);
  return !verify.is_null() && std::ranges::any_of(verify.at("readers"), [&](const Json& own) {
    return own.at("reader") == reader && own.at("samples") > 0;
  });
}

std::optional<Spread> Trial::utilization_percent() const {
  return rate ? std::optional(*rate * Ratio(100, target().full_rate())) : std::nullopt;
}

const Measurement* Trial::last_run() const {
  const Runs& runs = paced.empty() ? unpaced : paced;
  return runs.empty() || runs.back()->result->is_null() ? nullptr : runs.back();
}

std::optional<Spread> Trial::cpu_s_per_gb() const {
  return Over(paced.empty() ? unpaced : paced, [](const Measurement& run) -> std::optional<double> {
    const std::optional<double> cpu_s = run.Find("/cpu_s");
    return cpu_s ? Ratio(*cpu_s * 1e9, run.Number("/payload_bytes")) : cpu_s;
  });
}

Trial JudgeReader(const Record& record, const Case& measured, const std::string& reader,
                  std::optional<uint64_t> probed) {
  Trial trial{&record, &measured, reader, probed.value_or(record.accelerators)};
  for (const Measurement& run : measured.measurements) {
    const Task& task = run.task;
    if (task.reader == reader && task.accelerators == trial.accelerators &&
        (probed ? task.is_probe()
                : task.kind == Kind::kTraining || task.kind == Kind::kNoCompute)) {
      (task.is_paced() ? trial.paced : trial.unpaced).push_back(&run);
    }
  }
  trial.judgement = Judge(trial).Decide();
  return trial;
}

bool FarBehind(const Measurement& paced, const Case& measured) {
  constexpr double kFar = 0.75;
  if (paced.result->is_null()) {
    return true;
  }
  return (paced.status == Status::kTimedOut &&
          paced.steps() < StepsNeeded(measured.target.prefetch) &&
          BestShare(paced, measured) < 1) ||
         paced.Find("/au_percent").value_or(100) < kFar * measured.target.au_percent;
}

}  // namespace pqfeed
