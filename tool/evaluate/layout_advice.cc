#include "evaluate/layout_advice.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/units.h"
#include "evaluate/wording.h"

namespace pqfeed {
namespace {

/// Runs minutes apart differ by more than interleaved repeats do, so no margin is smaller.
constexpr double kLeastMargin = 0.15;
/// The relative deviation assumed of a rate that was measured only once.
constexpr double kAssumedNoise = 0.1;

double Noise(const Outcome& outcome) {
  return outcome.top_rate->count > 1 ? Ratio(outcome.top_rate->stdev, outcome.top_rate->mean)
                                     : kAssumedNoise;
}

/// The top rate, over the pass rate where there is one, since layouts may differ in that too.
double Speed(const Outcome& outcome) {
  const double pass_rate = outcome.target().pass_rate();
  return outcome.top_rate.value_or(Spread{}).mean / (pass_rate > 0 ? pass_rate : 1);
}

/// By more than so many margins of noise.
bool Faster(const Outcome& a, const Outcome& b, double margins = 1) {
  if (Speed(a) == 0 || Speed(b) == 0) {
    return false;
  }
  const auto other_work = [](const Outcome& outcome) {
    const double share = outcome.load.value_or(Load{}).other_cpu_share.value_or(0);
    return share / std::max(0.01, 1 - share);  // with half of the cores, a rate can halve
  };
  const double margin =
      std::max({kLeastMargin, other_work(a), other_work(b), 2 * std::hypot(Noise(a), Noise(b))});
  return Speed(a) > Speed(b) * (1 + margins * margin);
}

bool Faster(const Answer& a, const Answer& b, double margins = 1) {
  return a.was_run && b.was_run && Faster(*a.who, *b.who, margins);
}

/// `persistent` decides only where the best readers are well within the noise. Otherwise a
/// difference near the margin would favour one layout today and the other tomorrow.
bool Beats(const Group& a, const Group& b) {
  return Faster(a.format, b.format) ||
         (!Faster(b.format, a.format, 0.5) && Faster(a.persistent, b.persistent));
}

std::string StorageOf(const Outcome& outcome) {
  const Measurement* run = outcome.last_run();
  return run != nullptr ? run->At("/backend").dump() : "";
}

/// Otherwise a difference between two layouts may be their storage's.
bool OnSameStorage(const Group& a, const Group& b) {
  const auto storage = [](const Group& group) {
    std::set<std::string> all;
    for (const Outcome* outcome : group.outcomes) {
      all.insert(StorageOf(*outcome));
    }
    all.erase("");
    return all;
  };
  return a.first().dataset.generated == b.first().dataset.generated || storage(a) == storage(b);
}

}  // namespace

std::optional<LayoutAdvice> AdviseOnLayout(const Assessment& assessment) {
  const std::vector<Group>& groups = assessment.groups();
  if (groups.size() < 2 || assessment.records().size() > 1 || assessment.plan()) {
    return std::nullopt;
  }
  std::vector<const Group*> passing;
  std::vector<const Group*> undecided;
  std::string remark;
  for (const Group& group : groups) {
    const Verdict verdict = group.format.judgement.verdict;
    if (!OnSameStorage(group, groups.back())) {
      remark =
          " The data as given lies on other storage than the rewritten samples, so it is not "
          "compared with them; for that, point --data-dir at its storage.";
    } else if (verdict != Verdict::kNoGo && Speed(*group.format.who) > 0) {
      (verdict == Verdict::kInconclusive ? undecided : passing).push_back(&group);
    }
  }
  if (passing.empty()) {
    return LayoutAdvice{{}, "No layout earned a GO." + remark};
  }
  LayoutAdvice advice{passing};
  std::erase_if(advice.best, [&](const Group* group) {
    return std::ranges::any_of(passing, [&](const Group* other) { return Beats(*other, *group); });
  });
  advice.best = advice.best.empty() ? passing : advice.best;  // each can be beaten by another
  // A layout with a rate but no verdict has not lost until one with a GO is clearly faster.
  const auto beats_all = [&](const Group* group) {
    return std::ranges::all_of(passing, [&](const Group* other) {
      return other == group || Faster(group->format, other->format);
    });
  };
  std::ranges::copy_if(undecided, std::back_inserter(advice.best), [&](const Group* group) {
    return std::ranges::none_of(
        passing, [&](const Group* other) { return Faster(other->format, group->format); });
  });
  if (advice.best.size() > 1) {
    advice.reason =
        "This evaluation cannot tell them apart. More runs (--repeat 5) or a longer --runtime may.";
  } else if (passing.size() == 1) {
    advice.reason = "No other layout that can be compared earned a GO.";
  } else if (beats_all(advice.best.front())) {
    advice.reason = "Its best reader beats every other layout's by more than the noise.";
  } else {
    advice.reason =
        "The best readers are within the noise of each other, and persistent is clearly fastest "
        "here.";
  }
  advice.reason += remark;
  return advice;
}

std::vector<std::string> Gains(const Group& base, const Group& other) {
  std::vector<std::string> sentences;
  for (const Outcome* after : other.outcomes) {
    for (const Outcome* before : base.outcomes) {
      if (before->reader != after->reader || before->is_reference() || !before->top_rate ||
          !after->top_rate || before->last_run() == nullptr ||
          StorageOf(*before) != StorageOf(*after)) {
        continue;
      }
      const auto memory = [](const Outcome* own) {
        return FormatBytes(own->last_run()->Number("/peak_rss_bytes"));
      };
      sentences.push_back(Cat(
          "On ", after->measured->backend, ", ", after->reader,
          before->verdict() != after->verdict()
              ? Cat(" goes from ", Name(before->verdict()), " to ", Name(after->verdict()), ", and")
              : "",
          " has ", FormatFigure(Speed(*after) / Speed(*before)), " times the top rate",
          Faster(*after, *before) || Faster(*before, *after) ? "" : " (within the noise)", ", in ",
          memory(after), " of memory against ", memory(before), "."));
    }
  }
  return sentences;
}

}  // namespace pqfeed
