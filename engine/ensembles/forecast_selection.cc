#include "engine/ensembles/forecast_selection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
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

// A point's *terms* are its deciles times their Sharpness, and then that. So the sum of some
// candidates' terms gives their ensemble's deciles.
constexpr int kTerms = kDeciles + 1;

std::array<float, kDeciles> DecilesOf(const float* terms) {
  std::array<float, kDeciles> deciles{};
  const float factor = 1 / terms[kDeciles];
  for (int d = 0; d < kDeciles; ++d) deciles[d] = terms[d] * factor;
  return deciles;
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
      // A few large series would decide alone, and by chance, so their weight is tempered. But
      // neither may windows that are flat.
      double divisor = std::pow(std::max(window.scale, spec_.spread / 2), 0.75);
      if (metric == "mape")
        divisor = std::abs(windows.Target(*window.series, window.origin + AheadOf(at)));
      if (metric == "mase")
        divisor = window.series->seasonal_error * points[window.series - windows.series().data()];
      weights_.push_back(std::isnan(offsets_[at]) || !(divisor > 0) ? 0 : 1 / divisor);
    }
  }

  size_t size() const { return offsets_.size(); }

  std::vector<float> TermsOf(std::span<const float> deciles) const {
    std::vector<float> terms;
    terms.reserve(size() * kTerms);
    for (size_t at = 0; at < size(); ++at) {
      const std::span<const float> own = deciles.subspan(at * kDeciles, kDeciles);
      const auto sharpness = static_cast<float>(
          Sharpness(spec_, windows_[at / spec_.horizon], own.back() - own.front()));
      for (const float decile : own) terms.push_back(sharpness * decile);
      terms.push_back(sharpness);
    }
    return terms;
  }

  double Cost(std::span<const float> terms) const {
    double cost = 0;
    for (size_t at = 0; at < size(); ++at) {
      if (weights_[at] == 0) continue;
      const std::array<float, kDeciles> own = DecilesOf(&terms[at * kTerms]);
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
        const double median = rest_[kDeciles / 2];
        for (int knot = 0; knot < kKnots; ++knot) {
          const double away = rest_[std::clamp(knot - kFirstDecile, 0, kDeciles - 1)] - median;
          step[knot] = window.last + median + factor_ * away;
        }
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

// Returns the deciles that ForecastEnsemble gives, before its factor.
Deciles Combine(std::span<const std::vector<float>> terms, std::span<const double> shares) {
  const std::vector<float> sum = WeightedSum(terms, shares);
  Deciles combined;
  for (size_t at = 0; at < sum.size(); at += kTerms) {
    const std::array<float, kDeciles> mean = DecilesOf(&sum[at]);
    const double median = mean[kDeciles / 2];
    double variance = 0;
    for (size_t c = 0; c < terms.size(); ++c) {
      if (shares[c] == 0) continue;
      const double apart = DecilesOf(&terms[c][at])[kDeciles / 2] - median;
      variance += shares[c] * terms[c][at + kDeciles] / sum[at + kDeciles] * apart * apart;
    }
    for (int d = 0; d < kDeciles; ++d)
      combined.push_back(static_cast<float>(
          median + WithDisagreement(kFirstDecile + d, mean[d] - median, variance)));
  }
  return combined;
}

// Returns shares that fit one stretch of time less closely than the greedy ones. Each type of model
// gets a share by its lowest cost, which goes equally to all of that type that came near it.
std::vector<double> CautiousShares(std::span<const ForecastCandidate> candidates,
                                   std::span<const double> costs) {
  constexpr double kNear = 1.1;
  constexpr double kSteepness = 8;      // A cost that is 9% higher halves a type's share.
  constexpr double kLeastShare = 0.04;  // Of the best type's.
  std::map<std::string, std::vector<size_t>> by_type;
  for (size_t c = 0; c < candidates.size(); ++c) by_type[candidates[c].type].push_back(c);
  const double lowest = std::ranges::min(costs);
  std::vector<double> shares(candidates.size());
  for (auto& [type, near] : by_type) {
    const double best = costs[std::ranges::min(near, {}, [&](size_t c) { return costs[c]; })];
    std::erase_if(near, [&](size_t c) { return costs[c] > kNear * best; });
    const double share = best > lowest ? std::pow(lowest / best, kSteepness) : 1;
    if (share < kLeastShare) continue;
    for (const size_t c : near) shares[c] = share / static_cast<double>(near.size());
  }
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace

Windows BlendedWindows(const Windows& windows) {
  std::vector<uint64_t> origins = windows.origins();
  std::erase_if(origins, [&](uint64_t id) { return !IsBlended(windows, id); });
  return windows.Only(std::move(origins));
}

void AppendDeciles(const Forecast& forecast, int horizon, Deciles& deciles) {
  for (int ahead = 0; ahead < horizon; ++ahead) {
    const Knots knots = forecast.KnotsAt(ahead);
    for (const double decile : std::span(knots).subspan(kFirstDecile, kDeciles))
      deciles.push_back(static_cast<float>(decile - forecast.window().last));
  }
}

void KeepDeciles(const Windows& windows, const Forecast& forecast, Deciles& deciles) {
  if (IsBlended(windows, forecast.window().origin))
    AppendDeciles(forecast, windows.spec().horizon, deciles);
}

absl::StatusOr<ForecastBlend> ChooseForecastBlend(const Windows& blended,
                                                  std::vector<ForecastCandidate> candidates,
                                                  const std::string& metric,
                                                  const std::stop_token& stop) {
  const Outcomes outcomes(blended, metric);
  std::vector<std::vector<float>> terms;
  std::vector<double> costs;
  for (ForecastCandidate& candidate : candidates) {
    if (candidate.deciles.size() != outcomes.size() * kDeciles)
      return absl::DataLossError("a trial's forecasts are not those of the validation windows");
    terms.push_back(outcomes.TermsOf(std::exchange(candidate.deciles, {})));
    costs.push_back(std::fmin(outcomes.Cost(terms.back()), HUGE_VAL));  // A NaN is the worst.
  }
  ForecastBlend blend{ChooseGreedily(
      terms, [&](std::span<const float> mean) { return std::pair(outcomes.Cost(mean), 0.0); })};
  std::ranges::transform(blend.shares, CautiousShares(candidates, costs), blend.shares.begin(),
                         [](double greedy, double cautious) { return (greedy + cautious) / 2; });
  const Deciles mean = Combine(terms, blend.shares);
  blend.interval_factor = outcomes.IntervalFactor(mean);
  KnownForecasts known(blended, mean, blend.interval_factor);
  OriginSamples samples(blended);
  SoloCollective alone;
  MUSTER_ASSIGN_OR_RETURN(blend.validation, Backtest(known, samples, alone, stop));
  return blend;
}

}  // namespace muster
