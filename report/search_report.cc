#include "report/search_report.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "core/base/wording.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "core/wire/search.h"
#include "report/charts.h"
#include "report/markup.h"

namespace muster {
namespace {

constexpr size_t kMostPlottedTrials = 1000;
constexpr size_t kTrialsListed = 10;

// The trials to plot. One that is far worse than most would squeeze the others into a line.
std::vector<const v1::Trial*> Plotted(const JobHistory& history) {
  const std::string& mode = history.started.search().mode();
  std::vector<const v1::Trial*> scored;
  for (const auto& [number, trial] : history.trials) {
    if (trial.has_score()) scored.push_back(&trial);
  }
  const auto badness = [&mode](const v1::Trial* trial) { return Badness(mode, trial->score()); };
  std::ranges::stable_sort(scored, {}, badness);
  if (scored.size() < 4) return scored;
  const double usual = badness(scored[scored.size() * 3 / 4]);
  const double limit = usual + 5 * (usual - badness(scored.front()));
  const size_t stride = 1 + scored.size() / kMostPlottedTrials;
  std::vector<const v1::Trial*> plotted;
  for (size_t i = 0; i < scored.size() && badness(scored[i]) <= limit; i += stride)
    plotted.push_back(scored[i]);
  return plotted;
}

LineChart ScoreChart(const JobHistory& history, const std::string& against) {
  return {.title = absl::StrCat(history.started.search().metric(), " by ", against),
          .lines = {{.name = "trained", .scattered = true}, {.name = "pruned", .scattered = true}},
          .may_be_logarithmic = true};
}

void Plot(const v1::Trial& trial, double x, LineChart& chart) {
  chart.lines[trial.state() == v1::TRIAL_STATE_PRUNED ? 1 : 0].points.emplace_back(x,
                                                                                   trial.score());
}

std::string ByTime(const JobHistory& history, const std::vector<const v1::Trial*>& plotted) {
  LineChart chart = ScoreChart(history, "time");
  chart.x_name = "seconds of the search";
  for (const v1::Trial* trial : plotted) Plot(*trial, trial->elapsed(), chart);
  // From the best of all, back through those that were the best when they ended.
  LineChart::Line best{"best so far"};
  double until = 0;
  for (const auto& [number, trial] : history.trials) until = std::max(until, trial.elapsed());
  for (const v1::Trial* trial : Ranked(history.trials, history.started.search().mode())) {
    if (trial->elapsed() > until || std::ranges::count(plotted, trial) == 0) continue;
    best.points.emplace_back(until, trial->score());
    best.points.emplace_back(until = trial->elapsed(), trial->score());
  }
  chart.lines.push_back(std::move(best));
  return chart.Html();
}

std::string ByKey(const JobHistory& history, const std::string& key,
                  const std::vector<std::pair<const v1::Trial*, Json>>& values) {
  constexpr size_t kMostNames = 12;
  std::set<Json> distinct;
  for (const auto& [trial, value] : values) distinct.insert(value);
  const bool numbers =
      std::ranges::all_of(distinct, [](const Json& value) { return value.is_number(); });
  if (distinct.size() < 2 || (!numbers && distinct.size() > kMostNames)) return "";
  LineChart chart = ScoreChart(history, key);
  chart.x_may_be_logarithmic = numbers;
  for (const Json& value : numbers ? std::set<Json>() : distinct)
    chart.x_names.push_back(value.is_string() ? value.get<std::string>() : Dump(value));
  for (const auto& [trial, value] : values) {
    Plot(*trial,
         numbers ? value.get<double>()
                 : static_cast<double>(std::distance(distinct.begin(), distinct.find(value))),
         chart);
  }
  return chart.Html();
}

std::string MembersTable(const JobHistory& history) {
  std::vector<Row> rows = {{"member", "type", "weight", history.started.search().metric()}};
  for (const v1::TrialShare& member : history.finished.search().members()) {
    const auto trial = history.trials.find(member.trial());
    const bool trained = trial != history.trials.end();
    rows.push_back({trained ? absl::StrCat("trial ", member.trial()) : "", member.type(),
                    Share(member.share(), 1), trained ? ScoreText(trial->second.score()) : ""});
  }
  return rows.size() > 1 ? HtmlTable(rows) : "";
}

}  // namespace

std::string SearchHtml(const JobHistory& history) {
  if (history.trials.empty()) return "";
  std::map<v1::TrialState, int64_t> counts;
  for (const auto& [number, trial] : history.trials) ++counts[trial.state()];
  const auto describe = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.second, " ", NameOf(entry.first));
  };
  std::string summary =
      absl::StrCat("Trials: ", absl::StrJoin(counts, ", ", describe), ". trials.csv has them all.");
  const v1::SearchResult& result = history.finished.search();
  if (history.finished.has_search())
    absl::StrAppend(&summary, " The model is ", ChoiceText(result), ".");
  if (result.has_temperature()) {
    absl::StrAppend(&summary, " Its probabilities are calibrated with a temperature of ",
                    FormatNumber(result.temperature()), ".");
  }

  if (result.has_interval_factor()) {
    absl::StrAppend(&summary, " To calibrate its intervals, their widths are multiplied by ",
                    FormatNumber(result.interval_factor()), ".");
  }

  const std::vector<const v1::Trial*> plotted = Plotted(history);
  std::map<std::string, std::vector<std::pair<const v1::Trial*, Json>>> by_key;
  for (const v1::Trial* trial : plotted) {
    const Json settings = ToJson(trial->settings());
    for (const auto& [key, value] : settings.items()) by_key[key].emplace_back(trial, value);
  }
  by_key.erase("train.seed");
  std::string charts = ByTime(history, plotted);
  for (const auto& [key, values] : by_key) charts += ByKey(history, key, values);
  return absl::StrCat(
      Element("p", summary), MembersTable(history),
      HtmlTable(BestTrialsTable(history.trials, history.started.search(), kTrialsListed)),
      Pair(charts));
}

}  // namespace muster
