#include "engine/ensembles/local_model.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "core/data/moments.h"
#include "engine/ensembles/ensemble_engine.h"
#include "engine/forecast/smoothing.h"

namespace muster {
namespace {

class LocalForecasts : public Forecasts {
 public:
  LocalForecasts(const Windows& windows, LocalModel::Rule rule) : Forecasts(windows), rule_(rule) {
    // These are the knots of a logistic distribution whose mean absolute value is 1.
    for (int knot = 0; knot < kKnots; ++knot)
      unit_[knot] = Logit(kKnotLevels[knot]) / (2 * std::numbers::ln2);
  }

  absl::Status ForEachIn(const Batch& batch, const Visit& visit) override {
    std::vector<Knots> knots(windows().spec().horizon);
    for (const uint64_t id : batch.ids) {
      const Window window = windows().At(id);
      const LocalForecast own = ForecastOf(window);
      for (size_t ahead = 0; ahead < knots.size(); ++ahead) {
        for (int knot = 0; knot < kKnots; ++knot)
          knots[ahead][knot] = own.medians[ahead] + own.errors[ahead] * unit_[knot];
      }
      MUSTER_RETURN_IF_ERROR(Give(window, knots, visit));
    }
    return absl::OkStatus();
  }

 private:
  LocalForecast ForecastOf(const Window& window) const {
    const WindowSpec& spec = windows().spec();
    const int64_t first = std::max(window.series->rows.begin, window.origin - spec.Lookback());
    const auto history = std::span(windows().points().target).subspan(first, window.origin - first);
    LocalForecast own;
    if (rule_ == LocalModel::Rule::kSmoothing) own = SmoothedForecast(spec, history);
    if (!own.medians.empty()) return own;

    const int period = rule_ == LocalModel::Rule::kSeasonalNaive ? spec.season : 1;
    Moments changes;
    for (int64_t at = std::max<int64_t>(period, std::ssize(history) - spec.context);
         at < std::ssize(history); ++at) {
      const double change = std::abs(history[at] - history[at - period]);
      changes.Add({&change, 1});
    }
    for (int ahead = 0; ahead < spec.horizon; ++ahead) {
      const int periods = 1 + ahead / period;  // The error grows as a random walk's.
      own.medians.push_back(period > 1 ? windows().SeasonalNaive(window, ahead) : window.last);
      own.errors.push_back(std::max(changes.mean, changes.count < 4 ? window.scale : 0) *
                           std::sqrt(periods));
    }
    return own;
  }

  LocalModel::Rule rule_;
  Knots unit_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> LocalModel::MakeEngine(const EngineSettings& /*settings*/) {
  // An ensemble of no members has no weights.
  return std::make_unique<EnsembleEngine>(std::vector<std::unique_ptr<Engine>>(),
                                          std::vector<double>());
}

std::unique_ptr<Forecasts> LocalModel::MakeForecasts(const Windows& windows,
                                                     Engine& /*engine*/) const {
  return std::make_unique<LocalForecasts>(windows, rule_);
}

}  // namespace muster
