#pragma once

#include <memory>

#include "engine/forecast/forecast_model.h"
#include "worker/task/task.h"

namespace muster {

// A held-out split of series, which is scored by a backtest. It borrows all but `windows`.
class HeldOutWindows : public Task::HeldOut {
 public:
  HeldOutWindows(const Task::Parts& parts, const ForecastModel& model, Engine& engine,
                 Windows windows);

  const Windows& windows() const { return windows_; }
  Samples& samples() override { return *samples_; }

  absl::StatusOr<Scores> Complete(Scores quick, const Task::Peers& peers) override {
    return Complete(quick, peers, {});
  }
  // Any `also` sees each forecast. A model that has no loss gets its mean_wql for one.
  absl::StatusOr<Scores> Complete(const Scores& quick, const Task::Peers& peers,
                                  const Forecasts::Visit& also);
  void Describe(const Scores& scores, v1::Stage stage, v1::MemberResult& result) const override;
  absl::StatusOr<Ledger> Predict(const Send& send, const Task::Peers& peers) override;

 private:
  void AddPreview(const ForecastPreview& given, v1::Preview& preview) const;
  // Writes `forecast` to `out`, and returns the number of values written.
  int Write(const Forecast& forecast, v1::Forecast& out) const;

  const Task::Parts& parts_;
  Windows windows_;
  std::unique_ptr<Samples> samples_;
  std::unique_ptr<Forecasts> forecasts_;
};

}  // namespace muster
