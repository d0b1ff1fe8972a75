#include "report/answer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/units.h"
#include "common/text.h"
#include "evaluate/findings.h"
#include "evaluate/layout_advice.h"
#include "evaluate/wording.h"
#include "report/labels.h"

namespace pqfeed {
namespace {

std::string Question(const Outcome& outcome) {
  const Target& target = outcome.target();
  const uint64_t accelerators = outcome.record->total_accelerators();
  const uint64_t bytes = outcome.measured->dataset.sample_bytes;
  return fmt::format(
      "Can these Parquet files keep {} busy at least {:g}% of the time, when {} takes {} samples/s "
      "({}) in batches of {}?",
      FormatCount(accelerators, "emulated accelerator"), target.au_percent,
      accelerators == 1 ? "it" : "each", FormatFigure(target.full_rate()),
      FormatBandwidth(target.full_rate() * bytes), GroupThousands(target.batch_size));
}

std::string Reply(const Answer& answer) {
  const Verdict verdict = answer.judgement.verdict;
  if (verdict == Verdict::kInconclusive) {
    return "This evaluation cannot say (INCONCLUSIVE).";
  }
  const Outcome& best = *answer.who;
  return Cat(verdict == Verdict::kGo ? "Yes (GO)" : "No (NO-GO)",
             best.headroom > 0 && !best.measured->samples_differ()
                 ? Cat(": ", best.reader, " on ", best.measured->backend, " can deliver ",
                       FormatFigure(best.headroom), " times the rate that passes.")
                 : ".");
}

Document::Card CardOf(std::string question, const Answer& answer) {
  const Case& measured = *answer.who->measured;
  return {std::move(question),
          Cat(answer.was_run ? answer.who->reader + " on " : "", measured.backend,
              measured.storage.in_memory ? ", judged as memory" : "", ", ",
              FormatCount(answer.who->record->total_accelerators(), "accelerator"), ", ",
              GroupThousands(measured.dataset.group_rows), "-row groups"),
          answer.judgement};
}

Document::Blocks WithoutDemand(const Answer& answer) {
  const Outcome& best = *answer.who;
  const Case& measured = *best.measured;
  const std::string delivered =
      best.top_rate ? Cat("From ", measured.backend, ", ", best.reader, " delivers ",
                          FormatFigure(best.top_rate->mean), " samples/s (",
                          FormatBandwidth(best.top_rate->mean * measured.dataset.sample_bytes),
                          ") in batches of ", GroupThousands(measured.target.batch_size), ". ")
                    : "";
  return {Document::Paragraph{"", delivered + answer.judgement.reason},
          Document::Paragraph{"There is no verdict, since no demand was given for this data.",
                              "For one, add what each accelerator takes, such as --demand "
                              "2000samples/s or --demand 500MB/s."}};
}

}  // namespace

std::string TitleOf(const Assessment& assessment) {
  if (assessment.plan() && !assessment.plan()->title.empty()) {
    return assessment.plan()->title;
  }
  const Case& measured = *assessment.overall().who->measured;
  if (assessment.side_by_side()) {
    return "Results side by side";
  }
  return measured.target.full_rate() > 0 ? Cat("Can Parquet sustain ", DemandName(measured), "?")
                                         : "How fast can this data be read?";
}

Document::Blocks Opening(const Assessment& assessment) {
  const Answer& overall = assessment.overall();
  const Outcome& best = *overall.who;
  if (assessment.side_by_side() || best.reader == kDlioReader) {
    return {};
  }
  if (best.target().full_rate() == 0) {
    return WithoutDemand(overall);
  }
  const Group& group = *std::ranges::find_if(assessment.groups(), [&](const Group& own) {
    return std::ranges::count(own.outcomes, &best) > 0;
  });
  Document::Cards cards;
  if (group.persistent.was_run && !best.record->single_run) {
    cards.cards.push_back(CardOf("With the persistent reader", group.persistent));
  }
  cards.cards.push_back(
      CardOf(best.record->single_run ? "This run" : "Parquet as a format", overall));
  const bool indicative =
      std::ranges::any_of(assessment.records(), Indicative) && !best.target().workload.empty();
  return {Document::Paragraph{
              "", Cat(Question(best), " ", Reply(overall),
                      indicative ? " The runs are smaller than MLPerf's rules require." : "")},
          cards};
}

Document::Blocks LayoutNotes(const Assessment& assessment) {
  constexpr size_t kMostExplained = 3;
  const std::optional<LayoutAdvice> advice = AdviseOnLayout(assessment);
  if (!advice) {
    return {};
  }
  std::vector<std::string> names;
  for (const Group* group : advice->best) {
    names.push_back(LayoutName(group->first()));
  }
  Document::List notes{
      {{names.empty() ? "No layout is recommended."
                      : Cat(names.size() == 1 ? "Recommended layout: " : "Best layouts: ",
                            FormatList(names), "."),
        advice->reason}}};
  const std::vector<Group>& groups = assessment.groups();
  for (const Group& group : groups) {
    const bool shown =
        groups.size() <= kMostExplained || std::ranges::count(advice->best, &group) > 0;
    const std::vector<std::string> gains = Gains(groups.front(), group);
    if (&group != groups.data() && shown && !gains.empty()) {
      notes.items.push_back({Cat("With ", LayoutName(group.first()), ":"), Join(gains, " ")});
    }
  }
  if (names.size() != 1 || advice->best.front()->first().dataset.rewrite.empty()) {
    return {notes};
  }
  return {
      notes, Document::Paragraph{"", "To give the whole dataset that layout:"},
      Document::Command{"pqfeed " + ShellCommand(advice->best.front()->first().dataset.rewrite)}};
}

Document::List Cautions(const Assessment& assessment) {
  Document::List notes;
  for (const Record& record : assessment.records()) {
    const std::string name = record.name.empty() ? "" : " " + record.name;
    if (!record.complete && !record.single_run) {
      notes.items.push_back(
          {Cat("The evaluation", name, " is unfinished."),
           Cat(record.failure.empty() ? "" : "An error stopped it: " + record.failure + ". ",
               "The same command and -o resume it.")});
    }
    for (const std::string& warning : WarningsOf(record)) {
      notes.items.push_back({Cat("Warning", name.empty() ? "" : " for", name, ":"), warning + "."});
    }
  }
  return notes;
}

}  // namespace pqfeed
