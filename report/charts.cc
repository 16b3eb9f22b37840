#include "report/charts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "absl/strings/str_format.h"
#include "report/markup.h"

namespace muster {
namespace {

using Points = std::vector<std::pair<double, double>>;

constexpr double kWidth = 520;
constexpr double kHeight = 250;
constexpr double kLeft = 62;
constexpr double kRight = kWidth - 18;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 38;
constexpr size_t kMostDots = 40;

// One axis of a chart: it grows to include the values, and maps them to pixels.
class Axis {
 public:
  Axis(double from_pixel, double to_pixel) : from_pixel_(from_pixel), to_pixel_(to_pixel) {}

  void Include(double value) {
    if (!std::isfinite(value)) return;
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }

  bool empty() const { return least_ > most_; }
  void PreferLogarithms() { logarithmic_ = least_ > 0 && most_ > 30 * least_; }
  bool logarithmic() const { return logarithmic_; }

  // Widens an axis that holds only one value.
  void Widen(double at_least) {
    if (most_ - least_ > 1e-9 * std::abs(most_)) return;
    const double room = std::max(at_least, most_ == 0 ? 1 : std::abs(most_) / 10);
    if (least_ != 0) least_ -= room;
    most_ += room;
  }

  // Keeps the highest point off the frame.
  void AddHeadroom() { most_ = logarithmic_ ? 1.2 * most_ : std::lerp(least_, most_, 1.05); }

  double Pixel(double value) const {
    const double share = logarithmic_ ? std::log(value / least_) / std::log(most_ / least_)
                                      : (value - least_) / (most_ - least_);
    return std::lerp(from_pixel_, to_pixel_, share);
  }

  std::vector<double> Ends() const { return {least_, most_}; }

  // A few round values, no closer than `finest`.
  std::vector<double> Ticks(double finest) const {
    const double low = logarithmic_ ? std::log10(least_) : least_;
    const double high = logarithmic_ ? std::log10(most_) : most_;
    const double rough = std::max((high - low) / 6, logarithmic_ ? 1 : finest);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double step = 10 * power;
    for (const double factor : {5, 2, 1}) step = factor * power >= rough ? factor * power : step;
    std::vector<double> ticks;
    for (int i = 0; i < 8; ++i) {
      const double tick = (std::ceil(low / step) + i) * step + 0.0;
      if (tick > high + step * 1e-9) break;
      ticks.push_back(logarithmic_ ? std::pow(10, tick) : tick);
    }
    return ticks;
  }

 private:
  double from_pixel_;
  double to_pixel_;
  double least_ = HUGE_VAL;
  double most_ = -HUGE_VAL;
  bool logarithmic_ = false;
};

std::string TickText(double value) {
  const double size = std::abs(value);
  if (size >= 1e6 && size < 1e9) return absl::StrFormat("%.5gM", value / 1e6);
  return size >= 1e4 && size < 1e6 ? absl::StrFormat("%.5gk", value / 1e3)
                                   : absl::StrFormat("%.5g", value);
}

std::string Label(double x, double y, std::string_view anchor, std::string_view text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y, anchor,
                         Escaped(text));
}

// An entry of a legend. `more` is added to the CSS classes of its swatch.
std::string Key(size_t colour, std::string_view name, std::string_view more = "") {
  return absl::StrFormat(R"(<span class="key"><i class="c%d%s"></i>%s</span> )", colour % kColours,
                         more, Escaped(name));
}

// The SVG path through `points`. A line of no length shows as a dot, so a point between two gaps is
// seen.
std::string Path(const Points& points, const Axis& x, const Axis& y) {
  std::string path;
  bool down = false;
  for (const auto& [at, value] : points) {
    const bool was_down = std::exchange(down, std::isfinite(value));
    if (!down) continue;
    absl::StrAppendFormat(&path, "%s%.1f %.1f%s", was_down ? "L" : "M", x.Pixel(at), y.Pixel(value),
                          was_down ? "" : "h0");
  }
  return path;
}

std::string Frame(const LineChart& chart, const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : y.Ticks(0)) {
    absl::StrAppendFormat(&svg, R"(<path class="grid" d="M%.0f %.1fH%.0f"/>)", kLeft, y.Pixel(tick),
                          kRight);
    svg += Label(kLeft - 6, y.Pixel(tick) + 4, "end",
                 chart.y_text ? chart.y_text(tick) : TickText(tick));
  }
  absl::StrAppendFormat(&svg, R"(<path class="axis" d="M%.0f %.0fV%.0fH%.0f"/>)", kLeft, kTop,
                        kBottom, kRight);
  if (!chart.x_names.empty()) {
    for (double at = 0; const std::string& name : chart.x_names)
      svg += Label(x.Pixel(at++), kBottom + 16, "middle", name);
  } else if (chart.x_text) {
    svg += Label(kLeft, kBottom + 16, "start", chart.x_text(x.Ends().front()));
    svg += Label(kRight, kBottom + 16, "end", chart.x_text(x.Ends().back()));
  } else {
    for (const double tick : x.Ticks(chart.whole_x ? 1 : 0)) {
      svg += Label(x.Pixel(tick), kBottom + 16, "middle", TickText(tick));
    }
  }
  return svg + Label((kLeft + kRight) / 2, kHeight - 4, "middle", chart.x_name);
}

std::string Dots(const LineChart::Line& line, size_t colour, const Axis& x, const Axis& y) {
  std::string svg;
  for (const auto& [at, value] : line.points) {
    if (!std::isfinite(value)) continue;
    absl::StrAppendFormat(&svg, R"(<circle class="c%d" cx="%.1f" cy="%.1f" r="2.5">%s</circle>)",
                          colour % kColours, x.Pixel(at), y.Pixel(value),
                          Element("title", line.name + ": " + FormatNumber(value)));
  }
  return svg;
}

}  // namespace

std::string LineChart::Html() const {
  Axis x(kLeft, kRight);
  Axis y(kBottom, kTop);
  const auto include = [&](const Points& points) {
    for (const auto& [at, value] : points) {
      x.Include(at);
      y.Include(value);
    }
  };
  for (const Line& line : lines) include(line.points);
  include(band.low);
  include(band.high);
  if (y.empty()) return "";
  if (from_zero) y.Include(0);
  if (may_be_logarithmic) y.PreferLogarithms();
  if (x_may_be_logarithmic) x.PreferLogarithms();
  if (!x_names.empty()) {
    x.Include(-0.5);
    x.Include(static_cast<double>(x_names.size()) - 0.5);
  }
  x.Widen(whole_x ? 1 : 0);
  y.Widen(0);
  y.AddHeadroom();

  std::string svg = Frame(*this, x, y);
  std::string legend;
  if (!band.low.empty()) {
    Points outline = band.low;
    outline.insert(outline.end(), band.high.rbegin(), band.high.rend());
    absl::StrAppendFormat(&svg, R"(<path class="band c%d" d="%sz"/>)", lines.size() - 1,
                          Path(outline, x, y));
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].points.empty()) continue;
    if (!lines[i].scattered) {
      absl::StrAppendFormat(&svg, R"(<path class="line c%d" d="%s"/>)", i % kColours,
                            Path(lines[i].points, x, y));
    }
    if (lines[i].scattered || (lines[i].points.size() <= kMostDots && band.low.empty()))
      svg += Dots(lines[i], i, x, y);
    if (!lines[i].name.empty()) legend += Key(i, lines[i].name);
  }
  if (!band.low.empty()) legend += Key(lines.size() - 1, band.name, " band");
  return absl::StrFormat(
      R"(<figure>%s<svg viewBox="0 0 %.0f %.0f" role="img" aria-label="%s">%s</svg><div>%s</div></figure>)"
      "\n",
      Element("figcaption", title + (y.logarithmic() ? " (log scale)" : "")), kWidth, kHeight,
      Escaped(title), svg, legend);
}

std::string ValueBars(const std::vector<Estimate>& values) {
  if (values.empty()) return "";
  const double longest = std::ranges::max_element(values, {}, &Estimate::value)->value;
  std::string html = "<div class=\"bars\">";
  for (const auto& [name, value, margin] : values) {
    absl::StrAppendFormat(&html, R"(%s<div><i class="c0" style="width:%.2f%%"></i>&nbsp;%s</div>)",
                          Element("span", name), value > 0 ? 80 * value / longest : 0,
                          Element("small", absl::StrFormat("%.3g ± %.2g", value, margin)));
  }
  return html + "</div>\n";
}

std::string StackedBars(const std::vector<Bar>& bars) {
  const auto total = [](const Bar& bar) {
    double sum = 0;
    for (const double seconds : bar.parts | std::views::values) sum += seconds;
    return sum;
  };
  if (bars.empty()) return "";
  const double longest = total(*std::ranges::max_element(bars, {}, total));
  if (!(longest > 0)) return "";
  std::string html = "<div class=\"bars\">";
  std::map<size_t, std::string> keys;
  for (const Bar& bar : bars) {
    absl::StrAppend(&html, Element("span", bar.name), "<div>");
    for (size_t i = 0; i < bar.parts.size(); ++i) {
      const auto& [name, seconds] = bar.parts[i];
      if (seconds < longest / 1000) continue;
      keys[i] = Key(i, name);
      absl::StrAppendFormat(&html, R"(<i class="c%d" style="width:%.2f%%" title="%s"></i>)",
                            i % kColours, 100 * seconds / longest,
                            Escaped(name + ": " + DurationText(seconds)));
    }
    html += "</div>";
  }
  html += "<span></span><p>";
  for (const std::string& key : keys | std::views::values) html += key;
  return html + "</p></div>\n";
}

}  // namespace muster
