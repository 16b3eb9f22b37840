#include "worker/task/held_out_windows.h"

#include <algorithm>
#include <utility>

#include "engine/forecast/backtest.h"

namespace muster {

HeldOutWindows::HeldOutWindows(const Task::Parts& parts, const ForecastModel& model, Engine& engine,
                               Windows windows)
    : parts_(parts),
      windows_(std::move(windows)),
      samples_(parts.Decorated(model.MakeSamples(windows_, WindowUse::kHeldOut))),
      forecasts_(model.MakeForecasts(windows_, engine)) {}

absl::StatusOr<Scores> HeldOutWindows::Complete(const Scores& quick, const Task::Peers& peers,
                                                const Forecasts::Visit& also) {
  MUSTER_ASSIGN_OR_RETURN(Scores scores,
                          Backtest(*forecasts_, *samples_, peers.group, peers.stop, also));
  const bool has_loss = quick.ledger.count > 0;
  if (has_loss && scores.ledger != quick.ledger)
    return absl::DataLossError("ledger mismatch: the loss and the backtest used other windows");
  if (has_loss) scores.loss = quick.loss;
  return scores;
}

void HeldOutWindows::Describe(const Scores& scores, v1::Stage stage,
                              v1::MemberResult& result) const {
  if (!scores.forecast) return;
  for (const ForecastPreview& given : scores.previews) {
    v1::Preview& preview = *result.add_previews();
    preview.set_stage(stage);
    AddPreview(given, preview);
  }
  v1::Breakdown& breakdown = *result.mutable_finished()->mutable_breakdown() = {};
  breakdown.set_stage(stage);
  for (const AheadScores& own : scores.forecast->by_horizon) {
    v1::Breakdown::Ahead& ahead = *breakdown.add_by_horizon();
    ahead.set_step(own.first + 1);
    ahead.set_nd(own.nd);
    ahead.set_mean_wql(own.mean_wql);
    if (scores.forecast->coverage) ahead.set_coverage(own.coverage);
  }
  for (const SeriesScores& own : scores.forecast->worst_series) {
    v1::Breakdown::Series& series = *breakdown.add_worst_series();
    series.set_series(windows_.series()[own.series].name);
    series.set_share(own.share);
    series.set_mean_wql(own.mean_wql);
    series.set_mase(own.mase);
  }
}

void HeldOutWindows::AddPreview(const ForecastPreview& given, v1::Preview& preview) const {
  const Window window = windows_.At(given.window);
  const SeriesEntry& series = *window.series;
  preview.set_series(series.name);
  preview.set_dated(windows_.spec().dated);
  for (size_t at = 0; at < given.quantiles.size(); at += 3) {
    preview.add_low(given.quantiles[at]);
    preview.add_median(given.quantiles[at + 1]);
    preview.add_high(given.quantiles[at + 2]);
  }
  const int64_t past = std::clamp(2 * preview.median_size(), 48, 200);
  for (int64_t row = std::max(series.rows.begin, window.origin - past);
       row < window.origin + preview.median_size(); ++row) {
    preview.add_times(series.TimeAt(row));
    preview.add_actual(windows_.Target(series, row));
  }
}

absl::StatusOr<Ledger> HeldOutWindows::Predict(const Send& send, const Task::Peers& peers) {
  v1::Predictions part;
  int values = 0;
  const auto take = [&](const Forecast& forecast) {
    if (values == 0) part.set_first_row(forecast.window().series - windows_.series().data());
    values += Write(forecast, *part.add_forecasts());
    if (values < kValuesPerPart) return absl::OkStatus();
    values = 0;
    return send(std::exchange(part, {}));
  };
  MUSTER_ASSIGN_OR_RETURN(const Ledger ledger,
                          forecasts_->ForEach(*samples_, peers.group, peers.stop, take));
  if (values > 0) MUSTER_RETURN_IF_ERROR(send(part));
  return ledger;
}

int HeldOutWindows::Write(const Forecast& forecast, v1::Forecast& out) const {
  const Window& window = forecast.window();
  out.set_series(window.series->name);
  for (int ahead = 0; ahead < windows_.spec().horizon; ++ahead) {
    out.add_times(window.series->TimeAt(window.origin + ahead));
    out.add_values(forecast.Mean(ahead));
    for (const double level : parts_.plan.spec().model().quantiles())
      out.add_values(forecast.Quantile(ahead, level));
  }
  return out.values_size();
}

}  // namespace muster
