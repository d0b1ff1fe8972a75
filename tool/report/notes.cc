#include "report/notes.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/units.h"
#include "evaluate/findings.h"
#include "evaluate/wording.h"
#include "report/labels.h"
#include "workload/dataset_spec.h"

namespace pqfeed {
namespace {

/// Slow storage and slow ways of reading both show as waiting for reads. `raw` tells them apart.
std::string AgainstRaw(const Assessment& assessment, const Outcome& outcome) {
  for (const Outcome& raw : assessment.outcomes()) {
    if (raw.measured == outcome.measured && raw.reader == "raw" && &raw != &outcome &&
        raw.top_rate && outcome.top_rate && outcome.judgement.limit == Limit::kStorage) {
      const double times = raw.top_rate->mean / outcome.top_rate->mean;
      return Cat(
          " raw fetched ", FormatFigure(times), " times as many samples a second",
          times > 1.5 ? ", so the storage can give more than this reader gets from it." : ".");
    }
  }
  return "";
}

}  // namespace

Document::List ReaderReasons(const Assessment& assessment) {
  Document::List notes;
  for (const Outcome& outcome : assessment.outcomes()) {
    const std::string lead = PlaceName(assessment, outcome, true) + ":";
    if (outcome.reader == kDlioReader) {
      notes.items.push_back(
          {lead,
           Cat("By its own count it ",
               outcome.last_run()->At("/dlio/train_au_meet_expectation") == "success" ? "met"
                                                                                      : "missed",
               " its threshold. The other figures count each epoch's whole time.")});
    } else if (outcome.verdict() != Verdict::kGo && (!outcome.is_reference() || !outcome.top_rate ||
                                                     outcome.target().full_rate() == 0)) {
      notes.items.push_back({lead, outcome.judgement.reason + AgainstRaw(assessment, outcome)});
    }
  }
  return notes;
}

Document::List ReaderLegend(const Assessment& assessment) {
  const auto any = [&](auto test) { return std::ranges::any_of(assessment.outcomes(), test); };
  const Cells roles = {
      {"reopen", "opens the file and decodes a row group for every sample."},
      {"handle", "keeps files open, and decodes a row group for every sample."},
      {"persistent",
       "keeps files open and decoded row groups cached, as MLCommons proposed for DLIO, MLPerf "
       "Storage's benchmark program."},
      {"paged", "reads only the pages that a batch needs."},
      {"raw",
       "fetches the bytes and decodes nothing. It is a reference for the storage, and has no "
       "verdict."},
      {"null", "reads nothing."}};
  Document::List notes;
  for (const auto& [reader, role] : roles) {
    if (any([&](const Outcome& outcome) { return outcome.reader == reader; })) {
      notes.items.push_back({reader, role});
    }
  }
  if (any([](const Outcome& outcome) { return outcome.top_rate && outcome.unpaced.empty(); })) {
    notes.items.push_back({"†",
                           "marks a figure from a run with compute time, as no run without was "
                           "made. The true top rate may be higher."});
  }
  if (any([](const Outcome& outcome) { return outcome.top_rate && outcome.top_rate->count > 1; })) {
    notes.items.push_back({"±", "gives the standard deviation over interleaved runs."});
  }
  if (any([](const Outcome& outcome) { return outcome.at_capacity() != nullptr; })) {
    notes.items.push_back({"After a capacity search,",
                           "headroom comes from its runs, since many accelerators can get more or "
                           "less in all than one does."});
  }
  return notes;
}

Document::List CapacityNotes(const Assessment& assessment) {
  Document::List notes;
  bool reread = false;
  for (const Outcome& outcome : assessment.outcomes()) {
    if (outcome.capacity) {
      notes.items.push_back(
          {PlaceName(assessment, outcome, true) + ".", outcome.capacity->evidence});
      reread |= outcome.at_capacity() != nullptr && outcome.at_capacity()->last_run()->reread;
    }
  }
  if (reread) {
    notes.items.push_back(
        {"A dataset that was re-read",
         "came from storage each time, but a hypervisor, array or server may have cached it."});
  }
  for (const Record& record : assessment.records()) {
    if (const Measurement* run = HarnessRun(record)) {
      notes.items.push_back(
          {Cat("The emulation itself", record.name.empty() ? "" : " (" + record.name + ")"),
           Cat("reached ", FormatAu(run->Number("/au_percent")), " utilization with ",
               FormatCount(run->Number("/accelerators"), "accelerator"),
               " and a reader that does nothing.")});
    }
  }
  return notes;
}

std::string ProjectionNote(const Assessment& assessment) {
  const Projection& scale = assessment.plan()->projection;
  const Case& first = assessment.records().front().cases.front();
  std::string note = Cat("This multiplies one accelerator's costs up to ",
                         FormatCount(scale.accelerators_per_host, "accelerator"),
                         " a host. It assumes cores as fast as these and storage that scales, and "
                         "more hardware may not cure a NO-GO.");
  const double step_bytes =
      static_cast<double>(first.target.batch_size * first.dataset.sample_bytes) *
      scale.accelerators_per_host * scale.hosts;
  if (const double steps = Ratio(scale.dataset_bytes, step_bytes); steps > 0) {
    note += Cat(" On ", FormatCount(scale.hosts, "host"), ", an epoch of ", DemandName(first),
                " over ", FormatBytes(scale.dataset_bytes), " has about ",
                FormatCount(std::llround(steps), "step"),
                steps < kRuleSteps ? Cat("; MLPerf's ", kRuleSteps, " steps would need ",
                                         FormatBytes(step_bytes * kRuleSteps))
                                   : "",
                ".");
  }
  return note;
}

}  // namespace pqfeed
