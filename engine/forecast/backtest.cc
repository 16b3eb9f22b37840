#include "engine/forecast/backtest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

namespace muster {
namespace {

// The forecasts that are compared: the model's, the naive and the seasonal naive.
constexpr size_t kContestants = 3;

// Sums over some of a backtest's points.
struct PointSums {
  static constexpr size_t kCount = 5 + 2 * kContestants;

  double points = 0;
  double nonzero = 0;
  double sizes = 0;
  double covered = 0;
  double quantile_losses = 0;
  std::array<double, kContestants> errors{};
  std::array<double, kContestants> relative_errors{};

  void operator+=(const PointSums& more) {
    auto all = std::bit_cast<std::array<double, kCount>>(*this);
    std::ranges::transform(all, std::bit_cast<decltype(all)>(more), all.begin(), std::plus());
    *this = std::bit_cast<PointSums>(all);
  }
};

double Ratio(double part, double whole) { return whole > 0 ? part / whole : kMissingNumber; }

// A backtest's sums for each series, and for each run of the horizon's steps.
class BacktestSums {
 public:
  explicit BacktestSums(const Windows& windows)
      : windows_(windows),
        series_(windows.series().size()),
        run_((windows.spec().horizon + kMostRuns - 1) / kMostRuns),
        sums_(series_ + (windows.spec().horizon + run_ - 1) / run_) {}

  void Add(const Forecast& forecast) {
    const Window& window = forecast.window();
    for (int ahead = 0; ahead < windows_.spec().horizon; ++ahead) {
      const double actual = windows_.Target(*window.series, window.origin + ahead);
      if (std::isnan(actual)) continue;
      const PointSums point = SumsOf(forecast, ahead, actual);
      sums_[window.series - windows_.series().data()] += point;
      sums_[series_ + ahead / run_] += point;
    }
  }

  absl::Status SumOver(Collective& group) {
    return group.Sum(std::span(&sums_.front().points, sums_.size() * PointSums::kCount));
  }

  ForecastScores Summarize() const {
    PointSums all;
    ForecastScores scores;
    for (size_t run = series_; run < sums_.size(); ++run) {
      const PointSums& own = sums_[run];
      all += own;
      scores.by_horizon.push_back(
          {static_cast<int>(run - series_) * run_, Ratio(own.errors[0], own.sizes),
           Ratio(own.quantile_losses, own.sizes), Ratio(own.covered, own.points)});
    }
    scores.points = std::llround(all.points);
    scores.mape_left_out = std::llround(all.points - all.nonzero);
    scores.coverage = Ratio(all.covered, all.points);
    for (size_t c = 0; Accuracy* own : {&scores.model, &scores.naive, &scores.seasonal_naive}) {
      // With all its deciles at one value, a forecast's quantile loss is its error.
      *own = {.mape = 100 * Ratio(all.relative_errors.at(c), all.nonzero),
              .mase = MeanMase(c, scores.mase_left_out),
              .nd = Ratio(all.errors.at(c), all.sizes),
              .mean_wql = Ratio(c == 0 ? all.quantile_losses : all.errors.at(c), all.sizes)};
      ++c;
    }
    scores.worst_series = WorstSeries(all.quantile_losses);
    return scores;
  }

 private:
  static constexpr int kMostRuns = 100;
  static constexpr size_t kMostWorstSeries = 10;

  PointSums SumsOf(const Forecast& forecast, int ahead, double actual) const {
    std::array<double, kDeciles> deciles{};
    PointSums sums{.points = 1, .nonzero = actual == 0 ? 0.0 : 1.0, .sizes = std::abs(actual)};
    for (int knot = kFirstDecile; double& decile : deciles) {
      const double level = kKnotLevels.at(knot++);
      decile = forecast.Quantile(ahead, level);
      sums.quantile_losses += 2 * QuantileLoss(actual - decile, level) / kDeciles;
    }
    sums.covered = deciles.front() <= actual && actual <= deciles.back() ? 1 : 0;
    const Window& window = forecast.window();
    for (size_t c = 0; const double median : {deciles[kDeciles / 2], window.last,
                                              windows_.SeasonalNaive(window, ahead)}) {
      sums.errors.at(c) = std::abs(actual - median);
      if (actual != 0) sums.relative_errors.at(c) = sums.errors.at(c) / std::abs(actual);
      ++c;
    }
    return sums;
  }

  double MaseOf(size_t series, size_t contestant) const {
    return Ratio(sums_[series].errors.at(contestant),
                 sums_[series].points * windows_.series()[series].seasonal_error);
  }

  double MeanMase(size_t contestant, int64_t& left_out) const {
    double sum = 0;
    double count = 0;
    left_out = 0;
    for (size_t series = 0; series < series_; ++series) {
      if (const double mase = MaseOf(series, contestant); !std::isnan(mase)) {
        sum += mase;
        ++count;
      } else if (sums_[series].points > 0) {
        ++left_out;
      }
    }
    return Ratio(sum, count);
  }

  std::vector<SeriesScores> WorstSeries(double all_losses) const {
    std::vector<SeriesScores> worst;
    for (size_t series = 0; series < series_; ++series) {
      const PointSums& own = sums_[series];
      if (own.quantile_losses == 0) continue;
      worst.push_back({series, own.quantile_losses / all_losses,
                       Ratio(own.quantile_losses, own.sizes), MaseOf(series, 0)});
    }
    std::ranges::stable_sort(worst, std::greater(), &SeriesScores::share);
    worst.resize(std::min(worst.size(), kMostWorstSeries));
    return worst;
  }

  const Windows& windows_;
  size_t series_;
  int run_;                      // The steps of a run.
  std::vector<PointSums> sums_;  // The series', and then the runs'.
};

// Keeps the forecasts of a few windows, spread evenly over the split.
class Previews {
 public:
  explicit Previews(const Windows& windows) : points_(std::min(windows.spec().horizon, kPoints)) {
    const std::vector<uint64_t>& all = windows.origins();
    const size_t count = std::min(all.size(), kWindows);
    for (size_t i = 0; i < count; ++i) ids_.push_back(all[(2 * i + 1) * all.size() / (2 * count)]);
    values_.resize(count * points_ * kLevels.size());
  }

  void Add(const Forecast& forecast) {
    const auto found = std::ranges::find(ids_, static_cast<uint64_t>(forecast.window().origin));
    if (found == ids_.end()) return;
    auto out = values_.begin() + (found - ids_.begin()) * points_ * std::ssize(kLevels);
    for (int ahead = 0; ahead < points_; ++ahead) {
      for (const double level : kLevels) *out++ = forecast.Quantile(ahead, level);
    }
  }

  // A member holds zeros for the other members' windows, so an all-reduce gathers every preview.
  absl::StatusOr<std::vector<ForecastPreview>> Gather(Collective& group) {
    MUSTER_RETURN_IF_ERROR(group.Sum(values_));
    std::vector<ForecastPreview> previews;
    for (auto next = values_.begin(); const uint64_t id : ids_) {
      const auto first = std::exchange(next, next + points_ * std::ssize(kLevels));
      previews.push_back({id, {first, next}});
    }
    return previews;
  }

 private:
  static constexpr size_t kWindows = 6;
  static constexpr int kPoints = 200;
  static constexpr std::array kLevels = {0.1, 0.5, 0.9};

  int points_;
  std::vector<uint64_t> ids_;
  std::vector<double> values_;
};

}  // namespace

absl::StatusOr<Scores> Backtest(Forecasts& forecasts, Samples& samples, Collective& group,
                                const std::stop_token& stop, const Forecasts::Visit& also) {
  BacktestSums sums(forecasts.windows());
  Previews previews(forecasts.windows());
  const auto add = [&](const Forecast& forecast) {
    sums.Add(forecast);
    previews.Add(forecast);
    return also ? also(forecast) : absl::OkStatus();
  };
  MUSTER_ASSIGN_OR_RETURN(const Ledger ledger, forecasts.ForEach(samples, group, stop, add));
  std::array<double, Ledger::kLimbs> limbs{};
  ledger.ToLimbs(std::span(limbs));
  MUSTER_RETURN_IF_ERROR(group.Sum(limbs));
  MUSTER_RETURN_IF_ERROR(sums.SumOver(group));
  ForecastScores summary = sums.Summarize();
  if (!forecasts.spreads()) summary.coverage.reset();
  Scores scores{.ledger = Ledger::FromLimbs(std::span(limbs)),
                .loss = summary.model.mean_wql,
                .forecast = summary};
  MUSTER_ASSIGN_OR_RETURN(scores.previews, previews.Gather(group));
  return scores;
}

}  // namespace muster
