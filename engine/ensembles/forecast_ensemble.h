#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/ensembles/untrained_model.h"

namespace muster {

// An ensemble of forecasters. Each of its quantiles is the mean of theirs, by their weights times
// their Sharpness. Its distance from the median is then multiplied by `interval_factor`.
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

// How much a member's forecast of a point counts, if its 80% interval has this width. Members
// differ in the series and times that they are good at, and their own intervals tell which.
double Sharpness(const WindowSpec& spec, const Window& window, double width);

// Multiplies each knot's distance from the median by `factor`.
void Widen(double factor, Knots& knots);

}  // namespace muster
