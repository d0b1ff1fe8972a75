#include "report/charts.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "evaluate/wording.h"
#include "report/labels.h"
#include "report/svg.h"
#include "report/tables.h"

namespace pqfeed {
namespace {

using Points = std::vector<Chart::Point>;

/// More panels than this say less, not more.
constexpr size_t kMostPanels = 18;

/// Adds a reader's points to the panel of that label, unless there are none.
void Plot(Chart& chart, const std::string& panel_label, const Outcome& outcome,
          const Points& points, double pass = 0, const std::string& pass_text = "") {
  static const std::vector<std::string> readers = {"reopen", "handle", "persistent", "paged",
                                                   "raw"};
  auto panel = std::ranges::find(chart.panels, panel_label, &Chart::Panel::label);
  if (points.empty() || (panel == chart.panels.end() && chart.panels.size() == kMostPanels)) {
    return;
  }
  if (panel == chart.panels.end()) {
    panel =
        chart.panels.insert(panel, {panel_label, {}, Chart::Reference{pass, "pass: " + pass_text}});
  }
  auto line = std::ranges::find(panel->lines, outcome.reader, &Chart::Line::label);
  if (line == panel->lines.end()) {
    const size_t color = std::ranges::find(readers, outcome.reader) - readers.begin();
    line = panel->lines.insert(line, {outcome.reader, color});
  }
  std::ranges::copy(points, std::back_inserter(line->points));
  std::ranges::stable_sort(line->points, {}, &Chart::Point::x);
}

Document::Blocks FigureOf(const Assessment& assessment, Chart chart, size_t file) {
  // A plan's page is one file. Each evaluation's own report has the charts.
  if (chart.panels.empty() || assessment.plan()) {
    return {};
  }
  constexpr size_t kLettersInRow = 96;
  for (const Chart::Panel& panel : chart.panels) {
    chart.columns = std::clamp<size_t>(kLettersInRow / (1 + panel.label.size()), 1,
                                       std::min(chart.columns, chart.panels.size()));
  }
  return {Document::Figure{kChartFiles.at(file), chart.title, DrawSvg(chart)}};
}

/// A dot, on the range of the repeats.
Points Range(const Spread& spread, const std::string& text) {
  return {{spread.min}, {spread.mean, 0, true}, {spread.max, 0, false, text}};
}

std::string After(const std::string& place, const std::string& words) {
  return place.empty() ? words : Cat(place, ": ", words);
}

/// Rates as steps, from a run's running count of samples. Batches come in bursts, so no part of the
/// run is much shorter than the others.
Points RatesOverTime(const Measurement& run) {
  constexpr double kMostParts = 24;
  const Json& timeline = run.At("/timeline");
  const double end_s = timeline.empty() ? 0 : timeline.back().at(0).get<double>();
  Points points;
  std::pair<double, double> before;
  for (const std::pair<double, double> now : timeline) {
    if (now.first == end_s ||
        std::min(now.first - before.first, end_s - now.first) >= end_s / kMostParts) {
      const double rate = Ratio(now.second - before.second,
                                (now.first - before.first) * run.Number("/accelerators"));
      points.insert(points.end(), {{before.first, rate}, {now.first, rate}});
      before = now;
    }
  }
  return points;
}

}  // namespace

Document::Blocks ThroughputChart(const Assessment& assessment) {
  Chart chart{"Top rate", "MB/s of samples per accelerator (logarithmic)"};
  for (const Outcome& outcome : assessment.outcomes()) {
    const double bytes = static_cast<double>(outcome.measured->dataset.sample_bytes);
    const double pass = outcome.target().pass_rate() * bytes;
    if (outcome.top_rate) {
      Plot(chart, PlaceName(assessment, outcome), outcome,
           Range(*outcome.top_rate * (bytes / 1e6),
                 FormatBandwidth(outcome.top_rate->mean * bytes) + TopRateMark(outcome)),
           pass / 1e6, FormatBandwidth(pass));
    }
  }
  return FigureOf(assessment, chart, 0);
}

Document::Blocks TimelineChart(const Assessment& assessment) {
  Chart chart{"Throughput over time, in samples/s per accelerator", "seconds of reading", false,
              Chart::Vertical::kAmount, 2};
  for (const Outcome& outcome : assessment.outcomes()) {
    const double pass = outcome.target().pass_rate();
    for (const auto* runs : {&outcome.paced, &outcome.unpaced}) {
      if (!runs->empty()) {
        Plot(chart, After(PlaceName(assessment, outcome), RunName(*runs->back())), outcome,
             RatesOverTime(*runs->back()), pass, FormatFigure(pass));
      }
    }
  }
  return FigureOf(assessment, chart, 1);
}

Document::Blocks UtilizationChart(const Assessment& assessment) {
  Chart chart{"The share of their demand that the accelerators can be given",
              "accelerators (logarithmic)", true, Chart::Vertical::kPercent, 3};
  for (const Outcome& outcome : assessment.outcomes()) {
    const double pass = outcome.target().au_percent;
    Points points;
    for (const Trial& trial : outcome.capacity ? outcome.trials : std::vector<Trial>{outcome}) {
      if (trial.headroom > 0 && !trial.cached) {
        points.push_back({static_cast<double>(trial.accelerators * trial.record->machine.ranks),
                          std::min(100.0, trial.headroom * pass), true});
      }
    }
    Plot(chart, Cat(outcome.measured->backend, ", ", LayoutName(*outcome.measured)), outcome,
         points, pass, FormatAu(pass));
  }
  std::erase_if(chart.panels, [](const Chart::Panel& panel) {
    return std::ranges::all_of(panel.lines, [](const Chart::Line& line) {
      return line.points.front().x == line.points.back().x;
    });
  });
  return FigureOf(assessment, chart, 2);
}

Document::Blocks CpuChart(const Assessment& assessment) {
  Chart chart{"CPU per GB", "CPU-seconds per GB of samples (logarithmic; less is better)"};
  for (const Outcome& outcome : assessment.outcomes()) {
    if (const std::optional<Spread> cpu = outcome.cpu_s_per_gb()) {
      Plot(chart, PlaceName(assessment, outcome), outcome, Range(*cpu, FormatFigure(cpu->mean)));
    }
  }
  return FigureOf(assessment, chart, 3);
}

Document::Blocks LatencyChart(const Assessment& assessment) {
  Chart chart{"Latency: the share that was done within a time", "milliseconds (logarithmic)", true,
              Chart::Vertical::kPercent, 2};
  for (const Outcome& outcome : assessment.outcomes()) {
    const Measurement* run = outcome.last_run();
    if (run == nullptr || outcome.measured->layout != outcome.record->cases.front().layout) {
      continue;
    }
    for (const std::string& name : LatenciesOf(*run)) {
      Points points;
      double seen = 0;
      for (const std::pair<double, double> bucket : run->At(Cat("/latency/", name, "/histogram"))) {
        points.push_back({bucket.first * 1e3, seen});
        seen += Ratio(100 * bucket.second, run->Number(Cat("/latency/", name, "/count")));
        points.push_back({bucket.first * 1e3, seen});
      }
      Plot(chart, After(PlaceName(assessment, outcome), "a " + name), outcome, points);
    }
  }
  return FigureOf(assessment, chart, 4);
}

}  // namespace pqfeed
