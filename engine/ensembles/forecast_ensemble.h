#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/ensembles/untrained_model.h"

namespace muster {

// An ensemble of forecasters. Each of its quantiles is the mean of theirs, by their weights times
// their Sharpness. Its distance from the median then grows with their disagreement, and is
// multiplied by `interval_factor`.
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

// Returns the distance of an ensemble's knot from its median, if the mean of its members' is `away`
// and their medians have this variance. Members that are each sure, but of different things, do not
// make a sure forecast.
double WithDisagreement(int knot, double away, double variance);

}  // namespace muster
