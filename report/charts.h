#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

// The report's charts, as HTML with inline SVG. They take plain text, and need the report's styles.
namespace muster {

// The number of colours that the report's styles define.
inline constexpr int kColours = 12;

// A line chart: fill in the fields, and call Html.
struct LineChart {
  struct Line {
    std::string name;
    std::vector<std::pair<double, double>> points;  // A `y` of NaN is a gap.
    bool scattered = false;                         // The points are dots, which no line joins.
  };

  // An area that is shaded between two lines that share their `x`, in the colour of the chart's
  // last line.
  struct Band {
    std::string name;
    std::vector<std::pair<double, double>> low;
    std::vector<std::pair<double, double>> high;
  };

  std::string title;
  std::string x_name;
  std::vector<Line> lines;
  Band band;
  bool from_zero = false;           // The y axis includes 0.
  bool may_be_logarithmic = false;  // The y axis is logarithmic if that shows more.
  bool x_may_be_logarithmic = false;
  bool whole_x = false;              // The x axis has ticks only at whole numbers.
  std::vector<std::string> x_names;  // If there are any, the labels of x = 0, 1, and so on.
  // Formats the labels of the x axis. If it is set, only the two ends are labelled, so the labels
  // may be long.
  std::function<std::string(double)> x_text;
  std::function<std::string(double)> y_text;  // Formats the y axis's labels. May be null.

  // Returns an empty string if there are no points.
  std::string Html() const;
};

struct Estimate {
  std::string name;
  double value = 0;
  double margin = 0;
};

// A bar for each value that is above 0, on one scale, with its name, its number and its margin.
std::string ValueBars(const std::vector<Estimate>& values);

// One bar of a stacked bar chart.
struct Bar {
  std::string name;
  // Each part's name and seconds. A part's index gives its colour.
  std::vector<std::pair<std::string, double>> parts;
};

// Draws the bars on one scale, with a legend.
std::string StackedBars(const std::vector<Bar>& bars);

}  // namespace muster
