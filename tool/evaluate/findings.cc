#include "evaluate/findings.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/units.h"
#include "evaluate/wording.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

/// Peak memory varies by some percent from run to run.
constexpr double kMemoryAllowance = 1.1;

Check LessOverhead(const Case& measured) {
  Check check{"Less overhead per row group", {}, "It takes a finished microbenchmark."};
  const Json before = MicrobenchOf(measured, "reopen");
  const Json after = MicrobenchOf(measured, "persistent");
  if (!before.is_null() && !after.is_null()) {
    const double before_s = OverheadSeconds(before.at("first_touch")).value_or(0);
    const double after_s = OverheadSeconds(after.at("first_touch")).value_or(0);
    check.met = after_s < before_s;
    check.evidence =
        Cat("Getting ready to read a row group takes ", FormatFigure(after_s * 1e3),
            " ms with files kept open, and ", FormatFigure(before_s * 1e3), " ms without.");
  }
  return check;
}

/// The fewest steps that any finished run for a verdict took; 0 if there is none.
uint64_t FewestSteps(const Record& record) {
  std::vector<uint64_t> steps;
  for (const Case& measured : record.cases) {
    for (const Measurement& run : measured.measurements) {
      if (run.task.kind == Task::Kind::kTraining && run.status == Measurement::Status::kDone) {
        steps.push_back(run.steps());
      }
    }
  }
  return steps.empty() ? 0 : std::ranges::min(steps);
}

/// What the files occupy must reach five times the memory. MLPerf's own count, which goes by the
/// samples' nominal size and rounds down, can ask for more.
uint64_t FilesForMemory(const Record& record, const Case& measured) {
  const DatasetFacts& dataset = measured.dataset;
  const double stored = Ratio(FileBytes(measured), dataset.files);
  const double nominal = stored * Ratio(dataset.rows * dataset.sample_bytes, dataset.stored_bytes);
  const double wanted = static_cast<double>(kRuleMemoryMultiple * record.machine.memory_bytes);
  return std::max(std::ceil(Ratio(wanted, stored)), std::floor(Ratio(wanted, nominal)));
}

}  // namespace

Json MicrobenchOf(const Case& measured, const std::string& reader) {
  const Measurement* microbench = measured.Find({Task::Kind::kMicrobench});
  if (microbench != nullptr && microbench->status == Measurement::Status::kDone) {
    for (const Json& own : microbench->At("/readers")) {
      if (own.at("reader") == reader) {
        return own;
      }
    }
  }
  return nullptr;
}

std::optional<double> OverheadSeconds(const Json& pass) {
  const Json& overhead = pass.at("overhead_per_group_s");
  if (overhead.is_null() || overhead.at("values").empty()) {
    return std::nullopt;
  }
  std::vector<double> values = overhead.at("values");
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<Check> PersistentReaderCriteria(const Record& record) {
  const Case& first = record.cases.front();
  const Trial before = JudgeReader(record, first, "reopen");
  const Trial after = JudgeReader(record, first, "persistent");
  const std::string unmeasured = "It takes runs of both reopen and persistent.";
  Check throughput{"More throughput or less CPU", {}, unmeasured};
  Check regression{"No regression in correctness or memory", {}, unmeasured};
  if (before.top_rate && after.top_rate && before.cpu_s_per_gb() && after.cpu_s_per_gb()) {
    const auto figures = [](const Trial& trial) {
      return Cat(FormatFigure(trial.top_rate->mean), " samples/s for ",
                 FormatFigure(trial.cpu_s_per_gb()->mean), " CPU-seconds per GB");
    };
    // Every repeat must be better than every repeat of `reopen`.
    throughput.met = after.top_rate->min > before.top_rate->max ||
                     after.cpu_s_per_gb()->max < before.cpu_s_per_gb()->min;
    throughput.evidence = Cat("It delivers ", figures(after), " with files kept open, and ",
                              figures(before), " without.");
  } else if (before.rate_bound > 0 && after.top_rate && after.top_rate->min > before.rate_bound) {
    throughput.met = true;
    throughput.evidence = Cat("It delivers ", FormatFigure(after.top_rate->mean),
                              " samples/s with files kept open, and under ",
                              FormatFigure(before.rate_bound), " without.");
  }
  if (first.samples_differ()) {
    regression = {regression.name, false,
                  first.ResultOf(Task::Kind::kVerify).at("mismatch").at("message")};
  } else if (before.verified() && after.verified() && before.last_run() != nullptr &&
             after.last_run() != nullptr) {
    const double before_bytes = before.last_run()->Number("/peak_rss_bytes");
    const double after_bytes = after.last_run()->Number("/peak_rss_bytes");
    regression.met = after_bytes <= kMemoryAllowance * before_bytes;
    regression.evidence =
        Cat("The samples are the same. Peak memory is ", FormatBytes(after_bytes),
            " with files kept open, and ", FormatBytes(before_bytes), " without.");
  }
  return {LessOverhead(first), throughput, regression};
}

double FileBytes(const Case& measured) {
  for (const Measurement& measurement : measured.measurements) {
    // The microbenchmark reads one file only.
    const std::optional<double> bytes = measurement.Find("/dataset/file_bytes");
    if (bytes && measurement.task.kind != Task::Kind::kMicrobench) {
      return *bytes;
    }
  }
  return static_cast<double>(measured.dataset.stored_bytes);
}

std::vector<Check> MlperfRules(const Record& record) {
  const auto spare_files = [&](const Case& measured) {
    return static_cast<double>(measured.dataset.files) - FilesForMemory(record, measured);
  };
  const Case& smallest = *std::ranges::min_element(record.cases, {}, spare_files);
  const uint64_t steps = FewestSteps(record);
  const uint64_t runs = record.repeats + (record.warmed_up() ? 1 : 0);
  std::vector<Check> rules = {
      {"a dataset of 5× client memory", spare_files(smallest) >= 0,
       Cat(FormatBytes(FileBytes(smallest)), " for ", FormatBytes(record.machine.memory_bytes),
           " of memory")},
      {"500 steps", steps >= kRuleSteps, FormatCount(steps, "step") + " an epoch"},
      {"six runs", record.complete && runs > kRuleRuns, FormatCount(runs, "run")}};
  if (!record.machine.equal_ranks_per_host) {
    rules.push_back({"as many accelerators on every host", false, "the counts differ"});
  }
  return rules;
}

bool Indicative(const Record& record) {
  return std::ranges::any_of(MlperfRules(record), [](const Check& rule) { return !*rule.met; });
}

uint64_t FullSizeFiles(const Record& record) {
  const Case& first = record.cases.front();
  const uint64_t rows = std::max(1.0, Ratio(first.dataset.rows, first.dataset.files));
  return std::max(
      FilesForMemory(record, first),
      CeilDiv(kRuleSteps * first.target.batch_size, rows) * record.total_accelerators());
}

std::vector<std::string> FullSizeArguments(const Record& record) {
  std::vector<std::string> words =
      WithoutFlags(record.arguments, {"--repeat", "--time-limit", "--runtime"});
  std::erase_if(words, [](const std::string& word) {
    return word == "--no-warm-up" ||
           (IsOverride(word) && (OverrideKey(word) == "dataset.num_files_train" ||
                                 OverrideKey(word) == "train.total_training_steps"));
  });
  words.insert(words.end(), {"--repeat", Cat(std::max(kRuleRuns, record.repeats)),
                             Cat("dataset.num_files_train=", FullSizeFiles(record)),
                             Cat("train.total_training_steps=", kRuleSteps)});
  return words;
}

std::vector<std::string> WarningsOf(const Record& record) {
  std::vector<std::string> warnings;
  double other_share = 0;
  for (const Case& measured : record.cases) {
    for (const Measurement& run : measured.measurements) {
      if (!run.task.is_run() || run.task.kind == Task::Kind::kWarmUp) {
        continue;
      }
      // The kernel counts in hundredths of a second.
      if (const std::optional<Load> load = LoadOf(run, measured.target);
          load && run.seconds() >= 0.5) {
        other_share = std::max(other_share, load->other_cpu_share.value_or(0));
      }
      for (const std::string warning : run.At("/warnings")) {
        if (run.status == Measurement::Status::kDone && run.task.repeat == 1 &&
            std::ranges::count(warnings, warning) == 0) {
          warnings.push_back(warning);
        }
      }
    }
  }
  if (other_share >= kNotableShare) {
    warnings.insert(warnings.begin(), Cat("other work took up to ", FormatShare(other_share),
                                          " of the cores during a run, so rates may be too low"));
  }
  return warnings;
}

const Measurement* HarnessRun(const Record& record) {
  const std::vector<Measurement>& runs = record.cases.front().measurements;
  const auto found = std::ranges::find_if(runs, [](const Measurement& run) {
    return run.task.kind == Task::Kind::kHarness && run.Find("/au_percent");
  });
  return found == runs.end() ? nullptr : &*found;
}

}  // namespace pqfeed
