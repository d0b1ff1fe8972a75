#include "report/svg.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "report/escape.h"

namespace pqfeed {
namespace {

constexpr double kWidth = 760;
constexpr double kMargin = 16;
constexpr double kRowHeight = 18;
constexpr double kPanelHeight = 104;
constexpr size_t kColors = 6;

// Colours that stay apart for colour-blind readers. Dashes tell lines apart in grey print.
constexpr std::string_view kStyle = R"(
.pq{font:12px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif;
--paper:#fff;--ink:#1f2328;--soft:#59636e;--rule:#dfe3e8;
--c0:#c8500a;--c1:#b0569a;--c2:#9a7400;--c3:#0a69b8;--c4:#6e7781;--c5:#0a8a66}
@media screen and (prefers-color-scheme:dark){.pq{--paper:#0f141a;--ink:#e6edf3;--soft:#9ba6b2;
--rule:#2b333d;--c0:#f5884b;--c1:#e08fcb;--c2:#e8bf45;--c3:#58aef5;--c4:#9ba6b2;--c5:#3fcfa3}}
.pq .paper{fill:var(--paper,#fff)}.pq text{fill:var(--ink,#1f2328)}
.pq .title{font-size:14px;font-weight:600}.pq .strong{font-weight:600}
.pq .soft{fill:var(--soft,#59636e)}.pq .rule{stroke:var(--rule,#dfe3e8)}
.pq .halo{paint-order:stroke;stroke:var(--paper,#fff);stroke-width:4}
.pq .reference{stroke:var(--ink,#1f2328);stroke-dasharray:4 3}
.pq .c0{color:var(--c0)}.pq .c1{color:var(--c1)}.pq .c2{color:var(--c2)}
.pq .c3{color:var(--c3)}.pq .c4{color:var(--c4)}.pq .c5{color:var(--c5)}
.pq circle{fill:currentColor}.pq .data{stroke:currentColor;stroke-width:2;fill:none}
.pq polyline.c0{stroke-dasharray:8 3}.pq polyline.c2{stroke-dasharray:8 3 2 3}
.pq polyline.c4{stroke-dasharray:2 3}
)";

/// Maps values onto pixels, between the round numbers that enclose them.
class Axis {
 public:
  Axis(std::vector<double> values, bool logarithmic, double from, double to)
      : logarithmic_(logarithmic), from_(from), to_(to) {
    std::erase_if(values, [](double value) { return !(value > 0 && std::isfinite(value)); });
    const auto [min, max] = std::ranges::minmax(values.empty() ? std::vector{1.0} : values);
    if (logarithmic) {
      low_ = std::floor(std::log10(min));
      high_ = std::max(low_ + 1, std::ceil(std::log10(max)));
      step_ = std::ceil(48 * (high_ - low_) / std::abs(to - from));
      return;
    }
    const double power = std::pow(10.0, std::floor(std::log10(max / 2)));
    step_ = power * (max / power <= 4 ? 1 : (max / power <= 8 ? 2 : 5));
    high_ = std::ceil(max / step_) * step_;
  }

  bool Shows(double value) const { return std::isfinite(value) && (value > 0 || !logarithmic_); }

  double At(double value) const {
    return from_ +
           (to_ - from_) * ((logarithmic_ ? std::log10(value) : value) - low_) / (high_ - low_);
  }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    for (int i = 0; low_ + i * step_ < high_ + step_ / 100; ++i) {
      ticks.push_back(logarithmic_ ? std::pow(10.0, low_ + i * step_) : i * step_);
    }
    return ticks;
  }

 private:
  bool logarithmic_;
  double from_;
  double to_;
  double low_ = 0;
  double high_ = 1;
  double step_ = 1;
};

std::string TickLabel(double value) {
  return value >= 1e6
             ? fmt::format("{:g}M", value / 1e6)
             : (value >= 1e4 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}", value));
}

std::string SvgText(double x, double y, std::string_view text, std::string_view style,
                    std::string_view anchor = "start") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" class="{}" text-anchor="{}">{}</text>)", x, y,
                     style, anchor, EscapeHtml(text));
}

std::string SvgLine(const std::vector<Chart::Point>& pixels, std::string_view style) {
  std::string points;
  for (const Chart::Point& point : pixels) {
    points += fmt::format("{:.1f},{:.1f} ", point.x, point.y);
  }
  return fmt::format(R"(<polyline class="{}" points="{}"/>)", style, points);
}

std::string DataStyle(size_t color) { return fmt::format("data c{}", color % kColors); }

std::vector<double> ValuesOf(const Chart::Panel& panel, double Chart::Point::* which,
                             bool with_reference) {
  std::vector<double> values = {with_reference && panel.reference ? panel.reference->value : 0};
  for (const Chart::Line& line : panel.lines) {
    for (const Chart::Point& point : line.points) {
      values.push_back(point.*which);
    }
  }
  return values;
}

std::string DrawPanel(const Chart& chart, const Chart::Panel& panel, const Axis& across,
                      double left, double right, double top, double bottom) {
  const bool rows = chart.vertical == Chart::Vertical::kRows;
  const bool percent = chart.vertical == Chart::Vertical::kPercent;
  const Axis up(percent ? std::vector{100.0} : ValuesOf(panel, &Chart::Point::y, true), false,
                bottom, top);
  std::string svg = SvgText(rows ? kMargin : left, top - 10, panel.label, "strong");
  for (const double tick : across.Ticks()) {
    svg += SvgLine({{across.At(tick), top}, {across.At(tick), bottom}}, "rule") +
           SvgText(across.At(tick), bottom + 15, TickLabel(tick), "soft", "middle");
  }
  for (const double tick : rows ? std::vector<double>() : up.Ticks()) {
    svg +=
        SvgLine({{left, up.At(tick)}, {right, up.At(tick)}}, "rule") +
        SvgText(left - 6, up.At(tick) + 4, TickLabel(tick) + (percent ? "%" : ""), "soft", "end");
  }
  if (const std::optional<Chart::Reference>& pass = panel.reference; pass && pass->value > 0) {
    const double at = (rows ? across : up).At(pass->value);
    svg += rows ? SvgLine({{at, top}, {at, bottom}}, "reference") +
                      SvgText(at + 4, top - 1, pass->label, "soft halo")
                : SvgLine({{left, at}, {right, at}}, "reference") +
                      SvgText(right - 4, at + (at + 14 < bottom ? 14 : -4), pass->label,
                              "soft halo", "end");
  }
  double row_y = top - kRowHeight / 2;
  for (const Chart::Line& line : panel.lines) {
    row_y += kRowHeight;
    svg += rows ? SvgText(left - 10, row_y + 4, line.label, "", "end") : "";
    std::vector<Chart::Point> pixels;
    for (const Chart::Point& point : line.points) {
      if (across.Shows(point.x) && up.Shows(point.y)) {
        const Chart::Point& at =
            pixels.emplace_back(across.At(point.x), rows ? row_y : up.At(point.y));
        svg += point.marked ? fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" class="c{}"/>)",
                                          at.x, at.y, line.color % kColors)
                            : "";
        svg += point.text.empty() ? "" : SvgText(at.x + 9, at.y + 4, point.text, "halo");
      }
    }
    svg += SvgLine(pixels, DataStyle(line.color));
  }
  return svg + "\n";
}

}  // namespace

std::string DrawSvg(const Chart& chart) {
  const bool rows = chart.vertical == Chart::Vertical::kRows;
  std::vector<double> all_xs;
  std::map<std::string, size_t> legend;
  for (const Chart::Panel& panel : chart.panels) {
    std::ranges::copy(ValuesOf(panel, &Chart::Point::x, rows), std::back_inserter(all_xs));
    for (const Chart::Line& line : rows ? std::vector<Chart::Line>() : panel.lines) {
      legend[line.label] = line.color;
    }
  }
  std::string body;
  for (double x = kMargin; const auto& [label, color] : legend) {
    body += SvgLine({{x, 42}, {x + 26, 42}}, DataStyle(color)) + SvgText(x + 32, 46, label, "");
    x += 52 + 6.5 * static_cast<double>(label.size());
  }
  const double width = (kWidth - kMargin) / static_cast<double>(chart.columns);
  double top = 0;
  double bottom = rows ? 10 : 32;
  for (size_t i = 0; i < chart.panels.size(); ++i) {
    const Chart::Panel& panel = chart.panels[i];
    if (i % chart.columns == 0) {
      top = bottom + 48;
      bottom = top + (rows ? kRowHeight * static_cast<double>(panel.lines.size()) : kPanelHeight);
    }
    const double left = width * static_cast<double>(i % chart.columns) + (rows ? 104 : 52);
    const double right = left + width - (rows ? 220 : 64);
    const Axis across(chart.logarithmic ? all_xs : ValuesOf(panel, &Chart::Point::x, rows),
                      chart.logarithmic, left, right);
    body += DrawPanel(chart, panel, across, left, right, top, bottom);
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="pq" role="img" width="{0}" height="{1}" )"
      R"(viewBox="0 0 {0} {1}"><title>{2}</title><style>{3}</style>)"
      R"(<rect class="paper" width="{0}" height="{1}" rx="6"/>{4})"
      "\n{5}{6}</svg>\n",
      kWidth, bottom + 44, EscapeHtml(chart.title), kStyle,
      SvgText(kMargin, 24, chart.title, "title"), body,
      SvgText(kWidth / 2, bottom + 33, chart.axis, "soft", "middle"));
}

}  // namespace pqfeed
