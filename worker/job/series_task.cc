#include <algorithm>
#include <optional>
#include <utility>

#include "engine/forecast/backtest.h"
#include "engine/forecast/window_samples.h"
#include "worker/job/model_factory.h"
#include "worker/job/task.h"

namespace muster {
namespace {

// A held-out split of series, which is scored by a backtest.
class HeldOutWindows : public Task::HeldOut {
 public:
  HeldOutWindows(const Task::Parts& parts, Forecaster& engine, int paths, Windows windows)
      : parts_(parts),
        windows_(std::move(windows)),
        samples_(parts.Decorated(
            std::make_unique<WindowSamples>(windows_, WindowSamples::Use::kHeldOut))),
        forecasts_{engine, windows_, *samples_, paths} {}

  Samples& samples() override { return *samples_; }

  absl::StatusOr<Scores> Complete(Scores quick, const Task::Peers& peers) override {
    MUSTER_ASSIGN_OR_RETURN(Scores scores, Backtest(forecasts_, peers.group, peers.stop));
    if (scores.ledger != quick.ledger) {
      return absl::DataLossError("ledger mismatch: the loss and the backtest used other windows");
    }
    scores.loss = quick.loss;
    return scores;
  }

  void Preview(const Scores& scores, v1::Stage stage, v1::MemberResult& result) const override {
    for (const auto& [id, quantiles] : scores.previews) {
      const Window window = windows_.At(id);
      const SeriesEntry& series = *window.series;
      v1::Preview& preview = *result.add_previews();
      preview.set_stage(stage);
      preview.set_series(series.name);
      preview.set_dated(windows_.spec().dated);
      for (size_t at = 0; at < quantiles.size(); at += 3) {
        preview.add_low(quantiles[at]);
        preview.add_median(quantiles[at + 1]);
        preview.add_high(quantiles[at + 2]);
      }
      const int64_t past = std::clamp(2 * preview.median_size(), 48, 200);
      for (int64_t row = std::max(series.rows.begin, window.origin - past);
           row < window.origin + preview.median_size(); ++row) {
        preview.add_times(series.TimeAt(row));
        preview.add_actual(windows_.Target(series, row));
      }
    }
  }

  absl::StatusOr<Ledger> Predict(const Send& send, const Task::Peers& peers) override {
    v1::Predictions part;
    int values = 0;
    const auto take = [&](const Forecast& forecast) {
      if (values == 0) part.set_first_row(forecast.window().series - windows_.series().data());
      values += Describe(forecast, *part.add_forecasts());
      if (values < kValuesPerPart) return absl::OkStatus();
      values = 0;
      return send(std::exchange(part, {}));
    };
    MUSTER_ASSIGN_OR_RETURN(const Ledger ledger, forecasts_.ForEach(peers.group, peers.stop, take));
    if (values > 0) MUSTER_RETURN_IF_ERROR(send(part));
    return ledger;
  }

 private:
  // Writes `forecast` to `out`, and returns the number of values written.
  int Describe(const Forecast& forecast, v1::Forecast& out) const {
    const Window& window = forecast.window();
    out.set_series(window.series->name);
    for (int ahead = 0; ahead < windows_.spec().horizon; ++ahead) {
      out.add_times(window.series->TimeAt(window.origin + ahead));
      out.add_values(forecast.Mean(ahead));
      for (const double level : parts_.plan.spec().model().quantiles()) {
        out.add_values(forecast.Quantile(ahead, level));
      }
    }
    return out.values_size();
  }

  const Task::Parts& parts_;
  Windows windows_;
  std::unique_ptr<Samples> samples_;
  Forecasts forecasts_;
};

// The task of a forecasting job, whose samples are windows of series.
class SeriesTask : public Task {
 public:
  SeriesTask(Parts parts, std::unique_ptr<ForecastModel> model, std::unique_ptr<Forecaster> engine)
      : parts_(std::move(parts)),
        model_(std::move(model)),
        engine_(std::move(engine)),
        validator_(model_->MakeValidator()) {}

  const v1::Schema& schema() const override { return parts_.plan.schema(); }
  const Model& model() const override { return *model_; }
  Engine& engine() override { return *engine_; }
  Validator& validator() override { return *validator_; }

  absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const FitConfig& /*fit*/) override {
    MUSTER_ASSIGN_OR_RETURN(SeriesPoints points, Load(parts_.plan.train()));
    return parts_.Decorated(std::make_unique<WindowSamples>(
        training_.emplace(spec_, std::move(points)), WindowSamples::Use::kTraining));
  }

  absl::StatusOr<std::unique_ptr<HeldOut>> LoadHeldOut(const v1::Split& split) override {
    MUSTER_ASSIGN_OR_RETURN(SeriesPoints points, Load(split));
    return std::make_unique<HeldOutWindows>(parts_, *engine_, model_->paths(),
                                            Windows(spec_, std::move(points)));
  }

 private:
  absl::StatusOr<SeriesPoints> Load(const v1::Split& split) const {
    const auto load = [&] { return parts_.reader.LoadSeries(split, spec_); };
    if (parts_.shared == nullptr) return load();
    MUSTER_ASSIGN_OR_RETURN(const auto points,
                            parts_.shared->Get<SeriesPoints>(split, /*training=*/false, load));
    return *points;
  }

  Parts parts_;
  std::unique_ptr<ForecastModel> model_;
  const WindowSpec& spec_ = model_->windows();
  std::unique_ptr<Forecaster> engine_;
  std::unique_ptr<Validator> validator_;
  std::optional<Windows> training_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> Task::ForSeries(Parts parts) {
  MUSTER_ASSIGN_OR_RETURN(auto model, MakeForecastModel(parts.plan));
  MUSTER_ASSIGN_OR_RETURN(auto engine, model->MakeForecaster(parts.config.engine));
  return std::make_unique<SeriesTask>(std::move(parts), std::move(model), std::move(engine));
}

}  // namespace muster
