#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

// The report's charts, as HTML with inline SVG. They take plain text, and need the report's styles.
namespace muster {

// There are this many colours.
inline constexpr int kColours = 12;

struct LineChart {
  struct Line {
    std::string name;
    std::vector<std::pair<double, double>> points;  // A `y` of NaN is a gap.
  };

  // Shaded between two lines that share their `x`, in the colour of the chart's last line.
  struct Band {
    std::string name;
    std::vector<std::pair<double, double>> low;
    std::vector<std::pair<double, double>> high;
  };

  std::string title;
  std::string x_name;
  std::vector<Line> lines;
  Band band;
  bool from_zero = false;
  bool may_be_logarithmic = false;  // It is, if that shows more.
  bool whole_x = false;
  // If it is given, the axis has only its two ends, so that their labels may be long.
  std::function<std::string(double)> x_text;
  std::function<std::string(double)> y_text;  // May be null.

  // Nothing if there are no points.
  std::string Html() const;
};

struct Bar {
  std::string name;
  // Each part's name and seconds. Its place gives its colour.
  std::vector<std::pair<std::string, double>> parts;
};

// On one scale, with a legend.
std::string StackedBars(const std::vector<Bar>& bars);

}  // namespace muster
