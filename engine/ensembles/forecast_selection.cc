#include "engine/ensembles/forecast_selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/hash.h"
#include "engine/ensembles/forecast_ensemble.h"
#include "engine/ensembles/greedy_selection.h"
#include "engine/forecast/backtest.h"

namespace muster {
namespace {

bool IsBlended(const Windows& windows, uint64_t id) {
  constexpr uint64_t kMostPoints = 150'000;
  const uint64_t stride = 1 + windows.origins().size() * windows.spec().horizon / kMostPoints;
  return id == windows.origins().front() || Mix(id) % stride == 0;
}

// What happened at each step of the windows that an ensemble is chosen on.
class Outcomes {
 public:
  Outcomes(const Windows& windows, const std::string& metric)
      : spec_(windows.spec()), by_median_(metric != "mean_wql") {
    std::vector<double> points(windows.series().size());
    for (const uint64_t id : windows.origins()) {
      const Window& window = windows_.emplace_back(windows.At(id));
      for (int ahead = 0; ahead < spec_.horizon; ++ahead) {
        const double actual = windows.Target(*window.series, window.origin + ahead);
        offsets_.push_back(static_cast<float>(actual - window.last));
        points[window.series - windows.series().data()] += std::isnan(actual) ? 0 : 1;
      }
    }
    for (size_t at = 0; at < offsets_.size(); ++at) {
      const Window& window = windows_[at / spec_.horizon];
      // A few large series would decide alone, and by chance, so their weight is tempered.
      double divisor = std::sqrt(window.scale);
      if (metric == "mape")
        divisor = std::abs(windows.Target(*window.series, window.origin + AheadOf(at)));
      if (metric == "mase")
        divisor = window.series->seasonal_error * points[window.series - windows.series().data()];
      weights_.push_back(std::isnan(offsets_[at]) || !(divisor > 0) ? 0 : 1 / divisor);
    }
  }

  size_t size() const { return offsets_.size(); }

  double Cost(std::span<const float> deciles) const {
    double cost = 0;
    for (size_t at = 0; at < size(); ++at) {
      if (weights_[at] == 0) continue;
      const float* own = &deciles[at * kDeciles];
      float loss = by_median_ ? std::abs(offsets_[at] - own[kDeciles / 2]) : 0;
      for (int d = 0; !by_median_ && d < kDeciles; ++d)
        loss += QuantileLoss(offsets_[at] - own[d], 0.1F * static_cast<float>(d + 1));
      cost += weights_[at] * loss;
    }
    return cost;
  }

  // Returns the factor with which the 80% intervals hold 80% of the points. A few windows are weak
  // evidence, so they move it only part of the way from 1.
  double IntervalFactor(std::span<const float> deciles) const {
    // A window's points go wrong together, and so do the windows of one time.
    constexpr double kEvidencePerWindow = 8;
    constexpr double kPriorDeviation = 0.25;
    const double evidence = kEvidencePerWindow * static_cast<double>(windows_.size());
    std::pair<double, double> best = {HUGE_VAL, 1};
    for (int step = -35; step <= 70; ++step) {
      const double logarithm = 0.02 * step;
      const double cost = evidence * IntervalLoss(deciles, std::exp(logarithm)) +
                          std::pow(logarithm / kPriorDeviation, 2) / 2;
      best = std::min(best, {cost, std::exp(logarithm)});
    }
    return best.second;
  }

 private:
  int AheadOf(size_t at) const { return static_cast<int>(at % spec_.horizon); }

  // The mean quantile loss of the intervals' ends, each in units of its own distance from the
  // median. It is lowest where the right share of points lies outside, and unlike that share, it is
  // not misled by counts that equal an end.
  double IntervalLoss(std::span<const float> deciles, double factor) const {
    double loss = 0;
    double points = 0;
    for (size_t at = 0; at < size(); ++at) {
      if (std::isnan(offsets_[at])) continue;
      const Window& window = windows_[at / spec_.horizon];
      const double floor = window.nonnegative ? -window.last : -HUGE_VAL;
      const double least = spec_.whole ? 1 : 1e-3 * window.scale;
      const double median = deciles[at * kDeciles + kDeciles / 2];
      for (const int d : {0, kDeciles - 1}) {
        const double away = deciles[at * kDeciles + d] - median;
        loss +=
            QuantileLoss(offsets_[at] - std::max(floor, median + factor * away), 0.1 * (d + 1)) /
            (std::abs(away) + least);
      }
      ++points;
    }
    return loss / std::max(1.0, points);
  }

  const WindowSpec& spec_;
  bool by_median_;
  std::vector<Window> windows_;
  std::vector<float> offsets_;  // As in Deciles. NaN is a gap.
  std::vector<double> weights_;
};

// Gives forecasts whose deciles are known already, window after window.
class KnownForecasts : public Forecasts {
 public:
  KnownForecasts(const Windows& windows, std::span<const float> deciles, double factor)
      : Forecasts(windows), rest_(deciles), factor_(factor) {}

  absl::Status ForEachIn(const Batch& batch, const Visit& visit) override {
    std::vector<Knots> knots(windows().spec().horizon);
    for (const uint64_t id : batch.ids) {
      const Window window = windows().At(id);
      for (Knots& step : knots) {
        for (int knot = 0; knot < kKnots; ++knot)
          step[knot] = window.last + rest_[std::clamp(knot - kFirstDecile, 0, kDeciles - 1)];
        Widen(factor_, step);
        rest_ = rest_.subspan(kDeciles);
      }
      MUSTER_RETURN_IF_ERROR(Give(window, knots, visit));
    }
    return absl::OkStatus();
  }

 private:
  std::span<const float> rest_;
  double factor_;
};

// One stretch of time is weak evidence for the next, so most of the networks' share goes equally
// to those that did nearly as well as the best.
void Hedge(const Outcomes& outcomes, std::span<const Deciles> networks,
           std::vector<double>& shares) {
  constexpr double kHedged = 0.75;
  constexpr double kNear = 1.1;
  std::vector<double> costs;
  costs.reserve(networks.size());
  for (const Deciles& network : networks) costs.push_back(outcomes.Cost(network));
  const double best = std::ranges::min(costs);
  const auto is_near = [&](double cost) { return cost <= kNear * best; };
  const auto count = static_cast<double>(std::ranges::count_if(costs, is_near));
  const double hedged =
      kHedged * std::reduce(shares.begin(), shares.begin() + std::ssize(networks));
  for (size_t n = 0; n < networks.size(); ++n)
    shares[n] = (1 - kHedged) * shares[n] + (is_near(costs[n]) ? hedged / count : 0);
}

}  // namespace

void KeepDeciles(const Windows& windows, const Forecast& forecast, Deciles& deciles) {
  if (!IsBlended(windows, forecast.window().origin)) return;
  for (int ahead = 0; ahead < windows.spec().horizon; ++ahead) {
    const Knots knots = forecast.KnotsAt(ahead);
    for (const double decile : std::span(knots).subspan(kFirstDecile, kDeciles))
      deciles.push_back(static_cast<float>(decile - forecast.window().last));
  }
}

absl::StatusOr<ForecastBlend> ChooseForecastBlend(const Windows& windows,
                                                  std::span<const Deciles> candidates,
                                                  size_t trained, const std::string& metric,
                                                  const std::stop_token& stop) {
  SeriesPoints points = windows.points();
  std::erase_if(points.origins, [&](uint64_t id) { return !IsBlended(windows, id); });
  const Windows blended(windows.spec(), std::move(points));
  const Outcomes outcomes(blended, metric);
  for (const Deciles& candidate : candidates) {
    if (candidate.size() != outcomes.size() * kDeciles)
      return absl::DataLossError("a trial's forecasts are not those of the validation windows");
  }
  ForecastBlend blend{ChooseGreedily(candidates, [&](std::span<const float> mean) {
    return std::pair(outcomes.Cost(mean), 0.0);
  })};
  Hedge(outcomes, candidates.first(trained), blend.shares);
  const Deciles mean = WeightedSum(candidates, blend.shares);
  blend.interval_factor = outcomes.IntervalFactor(mean);
  KnownForecasts known(blended, mean, blend.interval_factor);
  OriginSamples samples(blended);
  SoloCollective alone;
  MUSTER_ASSIGN_OR_RETURN(blend.validation, Backtest(known, samples, alone, stop));
  return blend;
}

}  // namespace muster
