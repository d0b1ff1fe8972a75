#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evaluate/limit.h"
#include "evaluate/spread.h"

namespace pqfeed {

/// From worst to best. There is none without a demand, nor for a reader that is only a reference.
enum class Verdict { kNoGo, kInconclusive, kNone, kGo };

/// "GO", "NO-GO", "INCONCLUSIVE" or a dash.
std::string_view Name(Verdict verdict);

struct Judgement {
  Verdict verdict = Verdict::kInconclusive;
  /// One sentence, and a second for the cause.
  std::string reason;
  /// What held the reader back, or kept it from a verdict.
  Limit limit = Limit::kNotFound;
};

/// One reader with one count of accelerators on one case. The verdict, the headroom and each step
/// of the capacity search all come from here. Rates are samples/s per accelerator.
struct Trial {
  const Record* record = nullptr;
  const Case* measured = nullptr;
  std::string reader;
  /// Per process.
  uint64_t accelerators = 1;
  /// The runs with compute time and without.
  std::vector<const Measurement*> paced;
  std::vector<const Measurement*> unpaced;

  /// As DLIO counts it, to which all that is read before the second step is free.
  std::optional<Spread> au_percent;
  /// With compute time, but never more than the reader sustains.
  std::optional<Spread> rate;
  /// From before the first read. Without an unpaced run it is that of the paced ones.
  std::optional<Spread> top_rate;
  /// Where it was stopped before its first step, a rate that it is below; else 0.
  double rate_bound = 0;
  /// The multiple of the pass rate that it delivers, under 1 whenever it falls behind; 0 if
  /// unknown.
  double headroom = 0;
  /// In one epoch of the shortest run.
  uint64_t steps = 0;
  bool cached = false;
  /// The run that shows the limit, and what it shows.
  const Measurement* limiting_run = nullptr;
  std::optional<Load> load;
  /// For a reference, the one that it would get.
  Judgement judgement;

  const Target& target() const { return measured->target; }
  /// `raw` delivers no samples, and DLIO's were not checked.
  bool is_reference() const { return reader == "raw" || reader == "null" || reader == kDlioReader; }
  Verdict verdict() const { return is_reference() ? Verdict::kNone : judgement.verdict; }
  bool verified() const;
  std::optional<Spread> utilization_percent() const;
  /// The last run with compute time or, failing that, without; null if there is none.
  const Measurement* last_run() const;
  /// A figure of each of those runs.
  std::optional<Spread> cpu_s_per_gb() const;
};

/// From the runs for the verdict or, given a count, from the capacity search's runs with that many.
Trial JudgeReader(const Record& record, const Case& measured, const std::string& reader,
                  std::optional<uint64_t> probed = std::nullopt);

/// Whether a run with compute time shows a reader so far behind that one without would add nothing.
bool FarBehind(const Measurement& paced, const Case& measured);

}  // namespace pqfeed
