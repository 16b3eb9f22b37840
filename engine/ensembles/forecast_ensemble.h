#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/ensembles/untrained_model.h"

namespace muster {

// An ensemble of forecasters. Each of its quantiles is the weighted mean of theirs, whose distance
// from the median is then multiplied by `interval_factor`.
class ForecastEnsemble : public UntrainedModel {
 public:
  // There is at least one member, and a weight for each.
  ForecastEnsemble(WindowSpec windows, std::vector<std::unique_ptr<ForecastModel>> members,
                   std::vector<double> weights, double interval_factor)
      : UntrainedModel(std::move(windows)),
        members_(std::move(members)),
        weights_(std::move(weights)),
        interval_factor_(interval_factor) {}

  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Forecasts> MakeForecasts(const Windows& windows, Engine& engine) const override;

 private:
  std::vector<std::unique_ptr<ForecastModel>> members_;
  std::vector<double> weights_;
  double interval_factor_;
};

// Multiplies each knot's distance from the median by `factor`.
void Widen(double factor, Knots& knots);

}  // namespace muster
