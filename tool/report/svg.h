#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace pqfeed {

/// Small panels of lines, under one title.
struct Chart {
  struct Point {
    double x = 0;
    double y = 0;
    /// Drawn as a dot, with any text beside it.
    bool marked = false;
    std::string text;
  };
  struct Line {
    std::string label;
    size_t color = 0;
    std::vector<Point> points;
  };
  /// A value that the data is judged against, drawn as a dashed line.
  struct Reference {
    double value = 0;
    std::string label;
  };
  struct Panel {
    std::string label;
    std::vector<Line> lines;
    std::optional<Reference> reference;
  };
  enum class Vertical {
    /// Each line has a row of its own, and the reference is on the horizontal axis.
    kRows,
    kPercent,
    /// From 0 to the largest value.
    kAmount,
  };

  std::string title;
  std::string axis;
  /// Then all panels share the scale, and points that are not positive are left out.
  bool logarithmic = true;
  Vertical vertical = Vertical::kRows;
  size_t columns = 1;
  std::vector<Panel> panels;
};

/// A whole SVG document that paints its own background, light or dark as the viewer prefers, and
/// can also be placed in HTML as it is.
std::string DrawSvg(const Chart& chart);

}  // namespace pqfeed
