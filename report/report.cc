#include "report/report.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/wire/accounts.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "nlohmann/json.hpp"
#include "report/account_tables.h"
#include "report/charts.h"
#include "report/findings.h"
#include "report/forecast_report.h"
#include "report/markup.h"
#include "report/report_style.h"
#include "report/search_report.h"

namespace muster {
namespace {

constexpr size_t kMostLedgerRows = 20;

// Returns an empty string if `body` is empty.
std::string Section(std::string_view title, const std::string& body) {
  if (body.empty()) return "";
  return absl::StrCat("<section>", Element("h2", title), "\n", body, "</section>\n");
}

LineChart::Line LineOf(std::string name, const Curve& curve) {
  LineChart::Line line{std::move(name)};
  for (const Curve::Point& point : curve.points()) line.points.emplace_back(point.x, point.y);
  return line;
}

std::string Header(const JobHistory& history) {
  const v1::Started& started = history.started;
  std::string html = Element("h1", history.name.empty() ? history.job_id : history.name);
  html +=
      Element("p", absl::StrCat("Job ", history.job_id, ", submitted ",
                                LocalTime(history.submitted_at), ", ", OutcomeText(history), "."));
  if (started.workers() > 0) {
    html += Element(
        "p", absl::StrCat(
                 started.kind() == v1::JOB_KIND_TRAIN ? "Training for " : "Applying a model for ",
                 started.task().empty() ? "the model's own loss" : started.task(),
                 started.has_target() ? " of " + started.target() : "", ", from ",
                 Count(started.features(), started.has_series() ? "covariate" : "feature"), " and ",
                 Count(started.num_samples(), started.has_series() ? "window" : "sample"), ", on ",
                 Count(std::max(started.workers(), history.finished.workers()), "worker"), " (",
                 started.engine(), " engine, ", started.device(), ")"));
  }
  if (history.finished.has_error()) {
    absl::StrAppend(&html, "<div class=\"error\">", Escaped(history.finished.error()), "</div>");
  }
  return "<header>" + html + "</header>\n";
}

std::string Advice(const JobHistory& history) {
  std::string html;
  for (const Finding& finding : FindingsOf(history)) {
    absl::StrAppend(&html, "<div class=\"finding\">", Element("b", finding.evidence),
                    Escaped(finding.advice), "</div>\n");
  }
  return html;
}

std::string ScoresTable(const v1::Finished& finished) {
  std::vector<Row> rows;
  const auto add = [&rows](const std::string& name, const google::protobuf::Message& scores) {
    const Json fields = ToFlatJson(scores);
    if (rows.empty()) {
      rows = {{""}};
      for (const auto& [key, value] : fields.items()) {
        if (value.is_number_float() || key == "num_samples") rows[0].push_back(key);
      }
    }
    Row row = {name};
    for (const std::string& key : rows[0] | std::views::drop(1)) {
      const Json value = fields.value(key, Json());
      row.emplace_back();
      if (!value.is_null()) row.back() = value.is_number_float() ? ScoreText(value) : Dump(value);
    }
    rows.push_back(std::move(row));
  };
  for (const auto& [name, scores] :
       {std::pair<std::string, const v1::Scores*>("validation", &finished.validation()),
        {"test", &finished.test()}}) {
    if (scores->num_samples() == 0) continue;
    add(name, *scores);
    if (!scores->has_naive()) continue;
    add(name + ", naive", scores->naive());
    add(name + ", seasonal naive", scores->seasonal_naive());
  }
  return HtmlTable(rows);
}

std::string Curves(const JobHistory& history) {
  const auto axis = [](const char* unit, const Curve& curve) {
    return curve.run() == 1 ? unit : absl::StrCat(unit, " (means of ", curve.run(), ")");
  };
  return Pair(LineChart{.title = "Loss",
                        .x_name = axis("epoch", history.train_loss),
                        .lines = {LineOf("training", history.train_loss),
                                  LineOf("validation", history.val_loss)},
                        .may_be_logarithmic = true,
                        .whole_x = true}
                  .Html() +
              LineChart{.title = "Learning rate",
                        .x_name = axis("epoch", history.lr),
                        .lines = {LineOf("", history.lr)},
                        .from_zero = true,
                        .whole_x = true}
                  .Html() +
              LineChart{.title = "Loss of the logged steps",
                        .x_name = axis("step", history.step_loss),
                        .lines = {LineOf("", history.step_loss)},
                        .may_be_logarithmic = true,
                        .whole_x = true}
                  .Html());
}

std::string ImportanceBars(const v1::Finished& finished) {
  constexpr int kMostColumns = 30;
  if (finished.importances().empty()) return "";
  std::vector<Estimate> values;
  for (const v1::Importance& each : finished.importances() | std::views::take(kMostColumns))
    values.push_back({each.column(), each.loss_increase(), 2 * each.error()});
  return Element("p",
                 "How much the held-out loss grows when a column's values are shuffled among the "
                 "rows, give or take two standard errors. Columns that say the same thing may "
                 "stand in for each other.") +
         ValueBars(values);
}

// The confusion matrix. Each cell is shaded by its share of its row.
std::string Confusion(const v1::Finished& finished) {
  const bool tested = !finished.test().confusion().empty();
  const v1::Scores& scores = tested ? finished.test() : finished.validation();
  if (scores.confusion().empty()) return "";
  std::string html = Element(
      "p",
      absl::StrCat("Of the ", tested ? "test" : "validation",
                   " samples: a row for each true class, and a column for each predicted one."));
  html += R"(<div class="wide"><table class="matrix"><tr><th></th>)";
  for (const std::string& name : scores.classes()) html += Element("th", name);
  for (int row = 0; row < std::min(scores.confusion_size(), scores.classes_size()); ++row) {
    absl::StrAppend(&html, "</tr>\n<tr>", Element("th", scores.classes(row)));
    const auto& counts = scores.confusion(row).values();
    const auto all =
        static_cast<double>(std::max<int64_t>(1, std::reduce(counts.begin(), counts.end())));
    for (int column = 0; column < counts.size(); ++column) {
      absl::StrAppendFormat(&html, R"css(<td style="background:rgba(%s,%.2f)">%d</td>)css",
                            row == column ? "59,125,216" : "214,74,74",
                            0.7 * std::sqrt(static_cast<double>(counts[column]) / all),
                            counts[column]);
    }
  }
  return html + "</tr></table></div>\n";
}

std::string TimeSpent(const JobHistory& history) {
  std::vector<Bar> workers;
  for (const v1::WorkerAccount* account : ShownAccounts(history)) {
    Bar& bar = workers.emplace_back(account->worker());
    ForEachPart(account->parts(), [&](std::string_view part, double seconds) {
      bar.parts.emplace_back(part, seconds);
    });
  }
  // The bar has every stage, even one that did not run, so that a stage keeps its colour from
  // report to report.
  Bar job{"job"};
  v1::StageSeconds stages;
  AddParts(history.finished.seconds(), 1, stages);
  ForEachPart(stages, [&](std::string_view stage, double seconds) {
    job.parts.emplace_back(stage, seconds);
  });
  job.parts.resize(kColours - 1);
  job.parts.emplace_back("other", history.other_seconds());
  const std::string html = absl::StrCat("<div>", Element("h3", "By stage"), StackedBars({job}),
                                        HtmlTable(StageTable(history)), "</div>");
  if (workers.empty()) return Pair(html);
  return Pair(absl::StrCat(html, "<div>", Element("h3", "Within fit, by worker"),
                           StackedBars(workers), HtmlTable(AccountTable(history)), "</div>"));
}

std::string Devices(const JobHistory& history) {
  using Curves = JobHistory::DeviceCurves;
  const auto chart = [&](const char* title, Curve Curves::* curve, std::string (*text)(double)) {
    LineChart lines{.title = title,
                    .x_name = "seconds since the job was submitted",
                    .from_zero = true,
                    .y_text = text};
    for (const auto& [worker, curves] : history.device_curves | std::views::take(kColours)) {
      lines.lines.push_back(LineOf(worker, curves.*curve));
    }
    // The table says all that there is to say of a single reading.
    const bool long_enough =
        std::ranges::any_of(lines.lines, [](const auto& line) { return line.points.size() > 1; });
    return long_enough ? lines.Html() : "";
  };
  const auto percent = [](double value) { return absl::StrFormat("%g%%", value); };
  return Pair(chart("CPU (100% is one core)", &Curves::cpu_percent, percent) +
              chart("Resident memory", &Curves::memory_bytes, ByteSize) +
              chart("GPU", &Curves::gpu_percent, percent) +
              chart("GPU memory", &Curves::gpu_memory_bytes, ByteSize)) +
         HtmlTable(DeviceTable(history));
}

std::string LedgerSummary(const JobHistory& history) {
  const v1::Finished& finished = history.finished;
  std::string html;
  if (!history.epochs.empty()) {
    std::vector<Row> rows = {{"epochs", "samples in each", "batches", "workers", "ledger"}};
    for (const JobHistory::EpochRun& run : history.epochs | std::views::take(kMostLedgerRows)) {
      rows.push_back(
          {absl::StrCat(run.first, run.last > run.first ? absl::StrCat(" to ", run.last) : ""),
           absl::StrCat(run.samples), absl::StrCat(run.batches), absl::StrCat(run.workers),
           run.ledger == v1::LEDGER_STATE_OK ? "ok" : "open: no pass ended"});
    }
    if (history.epochs.size() > kMostLedgerRows) rows.push_back({"the rest", "see metrics.csv"});
    html = Element("p", absl::StrCat("Whole passes checked since training began: ", history.passes,
                                     ". Each used every one of the ", history.started.num_samples(),
                                     " training samples once.")) +
           HtmlTable(rows);
  }
  if (!history.trials.empty()) {
    html = Element("p", "Each pass of each trial used every one of its training samples once.");
  }
  if (finished.has_test()) {
    html += Element("p", absl::StrCat("The test used each of its ",
                                      Count(finished.test().num_samples(), "sample"), " once."));
  }
  return html;
}

std::string Changes(const JobHistory& history) {
  if (history.changes.empty())
    return history.epochs.empty() ? "" : Element("p", "The job kept its workers throughout.");
  std::vector<Row> rows = {{"after", "event", "step", "workers", "pause", "reason"}};
  for (const v1::Event& event : history.changes) {
    const std::string time = DurationText(event.time() - history.submitted_at);
    if (const v1::Regrouped& regrouped = event.regrouped(); event.has_regrouped()) {
      rows.push_back({time, "regrouped", absl::StrCat(regrouped.step()),
                      absl::StrJoin(regrouped.members(), ", "),
                      DurationText(regrouped.paused_seconds()), regrouped.reason()});
    } else if (event.has_rewound()) {
      rows.push_back({time, "rewound", absl::StrCat(event.rewound().step()), "", "",
                      event.rewound().reason()});
    } else {
      rows.push_back({time, "resumed", absl::StrCat(event.resumed().step()), "", "", ""});
    }
  }
  return HtmlTable(rows);
}

std::string Notices(const JobHistory& history) {
  std::string html;
  for (const std::string& notice : history.notices) html += Element("li", notice);
  return html.empty() ? "" : "<ul>" + html + "</ul>\n";
}

}  // namespace

std::string ReportHtml(const JobHistory& history) {
  return absl::StrCat(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
      Element("title", absl::StrCat(history.name, " (", history.job_id, ") - Muster")), "\n<style>",
      kReportStyle, "</style></head>\n<body>\n", Header(history),
      Section("What to change", Advice(history)), Section("Scores", ScoresTable(history.finished)),
      Section("Search", SearchHtml(history)),
      Section("Importance of the features", ImportanceBars(history.finished)),
      Section("Training", Curves(history)),
      Section("Confusion matrix", Confusion(history.finished)),
      Section("Forecasts", ForecastsHtml(history)),
      Section("Where the errors lie", BreakdownHtml(history)),
      Section("Where the time went", TimeSpent(history)), Section("Devices", Devices(history)),
      Section("Ledger", LedgerSummary(history)), Section("Regroups", Changes(history)),
      Section("Notices", Notices(history)), "</body></html>\n");
}

}  // namespace muster
