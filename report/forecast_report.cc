#include "report/forecast_report.h"

#include <algorithm>
#include <vector>

#include <absl/strings/str_cat.h>

#include "core/series/timeline.h"
#include "report/charts.h"
#include "report/format.h"
#include "report/markup.h"

namespace muster {

std::string ForecastsHtml(const JobHistory& history) {
  const bool tested = std::ranges::count(history.previews, v1::STAGE_TEST, &v1::Preview::stage) > 0;
  std::string html;
  for (const v1::Preview& preview : history.previews) {
    const int past = preview.times_size() - preview.median_size();
    const bool whole = past >= 0 && preview.actual_size() == preview.times_size() &&
                       preview.low_size() == preview.median_size() &&
                       preview.high_size() == preview.median_size();
    if (!whole || (preview.stage() == v1::STAGE_TEST) != tested) continue;
    LineChart chart{.title = preview.series().empty() ? history.started.target() : preview.series(),
                    .lines = {{"actual"}, {"median forecast"}},
                    .band = {"10% to 90%"},
                    .x_text = [&](double time) { return TimeText(time, preview.dated()); }};
    for (int at = 0; at < preview.times_size(); ++at) {
      const double time = preview.times(at);
      chart.lines[0].points.emplace_back(time, preview.actual(at));
      if (at < past) continue;
      chart.lines[1].points.emplace_back(time, preview.median(at - past));
      chart.band.low.emplace_back(time, preview.low(at - past));
      chart.band.high.emplace_back(time, preview.high(at - past));
    }
    if (chart.band.low == chart.band.high) chart.band = {};  // The model has no distribution.
    html += chart.Html();
  }
  if (html.empty()) return "";
  return Element("p", absl::StrCat("Windows spread evenly over the ",
                                   tested ? "test" : "validation", " data.")) +
         Pair(html);
}

std::string BreakdownHtml(const JobHistory& history) {
  const v1::Breakdown& breakdown = history.finished.breakdown();
  if (breakdown.by_horizon().empty()) return "";
  LineChart errors{.title = "Error by horizon",
                   .x_name = "steps ahead",
                   .lines = {{"nd"}, {"mean_wql"}},
                   .from_zero = true,
                   .whole_x = true};
  LineChart coverage{.title = "Points within the 80% interval",
                     .x_name = "steps ahead",
                     .lines = {{"covered"}, {"aim"}},
                     .from_zero = true,
                     .whole_x = true,
                     .y_text = [](double share) { return Share(share, 1); }};
  for (const v1::Breakdown::Ahead& ahead : breakdown.by_horizon()) {
    errors.lines[0].points.emplace_back(ahead.step(), ahead.nd());
    errors.lines[1].points.emplace_back(ahead.step(), ahead.mean_wql());
    if (!ahead.has_coverage()) continue;
    coverage.lines[0].points.emplace_back(ahead.step(), ahead.coverage());
    coverage.lines[1].points.emplace_back(ahead.step(), 0.8);
  }
  std::string html =
      Element("p",
              absl::StrCat("Of the ", breakdown.stage() == v1::STAGE_TEST ? "test" : "validation",
                           " data.")) +
      Pair(errors.Html() + coverage.Html());
  if (breakdown.worst_series_size() < 2) return html;
  std::vector<Row> rows = {{"series", "share of the quantile loss", "mean_wql", "mase"}};
  for (const v1::Breakdown::Series& series : breakdown.worst_series()) {
    rows.push_back({series.series(), Share(series.share(), 1), ScoreText(series.mean_wql()),
                    ScoreText(series.mase())});
  }
  return html + Element("h3", "The worst series") + HtmlTable(rows);
}

}  // namespace muster
