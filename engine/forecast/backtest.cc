#include "engine/forecast/backtest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/forecast/heads.h"

namespace muster {
namespace {

constexpr int kDeciles = 9;

// The forecasts that are compared: the model's, the naive and the seasonal naive.
constexpr size_t kContestants = 3;

// Indexes into the sums that the group adds up. The ledger's limbs come first, and each series'
// points and errors last.
constexpr size_t kPoints = Ledger::kLimbs;
constexpr size_t kNonzeroPoints = kPoints + 1;
constexpr size_t kCovered = kNonzeroPoints + 1;
constexpr size_t kSizes = kCovered + 1;
constexpr size_t kRelativeErrors = kSizes + 1;  // From here on, one for each contestant.
constexpr size_t kQuantileLosses = kRelativeErrors + kContestants;
constexpr size_t kSeries = kQuantileLosses + kContestants;

size_t PointsOf(size_t series) { return kSeries + series * (1 + kContestants); }
size_t ErrorsOf(size_t series) { return PointsOf(series) + 1; }

double Ratio(double part, double whole) { return whole > 0 ? part / whole : kMissingNumber; }

// Returns the latest value before the origin that is a whole number of seasons before the point
// `ahead`, or else the window's last value.
double SeasonalNaive(const Windows& windows, const Window& window, int ahead) {
  const int64_t season = windows.spec().season;
  for (int back = 1; back <= WindowSpec::kSeasonsSearched; ++back) {
    const double value =
        windows.Target(*window.series, window.origin + ahead % season - back * season);
    if (!std::isnan(value)) return value;
  }
  return window.last;
}

void Add(const Windows& windows, const Forecast& forecast, std::vector<double>& sums) {
  const Window& window = forecast.window();
  const size_t series = window.series - windows.series().data();
  for (int ahead = 0; ahead < windows.spec().horizon; ++ahead) {
    const double actual = windows.Target(*window.series, window.origin + ahead);
    if (std::isnan(actual)) continue;
    ++sums[kPoints];
    ++sums[PointsOf(series)];
    sums[kNonzeroPoints] += actual == 0 ? 0 : 1;
    sums[kSizes] += std::abs(actual);
    sums[kCovered] +=
        forecast.Quantile(ahead, 0.1) <= actual && actual <= forecast.Quantile(ahead, 0.9) ? 1 : 0;
    const std::array<double, kContestants> medians = {forecast.Quantile(ahead, 0.5), window.last,
                                                      SeasonalNaive(windows, window, ahead)};
    for (size_t c = 0; c < kContestants; ++c) {
      const double error = std::abs(actual - medians.at(c));
      sums[ErrorsOf(series) + c] += error;
      if (actual != 0) sums[kRelativeErrors + c] += error / std::abs(actual);
      // With all its deciles at one value, a forecast's quantile loss is its error.
      if (c > 0) sums[kQuantileLosses + c] += error;
    }
    for (int decile = 1; decile <= kDeciles; ++decile) {
      const double level = decile / 10.0;
      const double over = actual - forecast.Quantile(ahead, level);
      sums[kQuantileLosses] += 2 * over * (over > 0 ? level : level - 1) / kDeciles;
    }
  }
}

ForecastScores Summarize(const Windows& windows, const std::vector<double>& sums) {
  ForecastScores scores{.points = std::llround(sums[kPoints]),
                        .mape_left_out = std::llround(sums[kPoints] - sums[kNonzeroPoints])};
  for (size_t c = 0; Accuracy* accuracy : {&scores.model, &scores.naive, &scores.seasonal_naive}) {
    double errors = 0;
    double scaled_errors = 0;
    double scaled_series = 0;
    scores.mase_left_out = 0;
    for (size_t s = 0; s < windows.series().size(); ++s) {
      if (sums[PointsOf(s)] == 0) continue;
      errors += sums[ErrorsOf(s) + c];
      if (const double usual = windows.series()[s].seasonal_error; usual > 0) {
        scaled_errors += sums[ErrorsOf(s) + c] / sums[PointsOf(s)] / usual;
        ++scaled_series;
      } else {
        ++scores.mase_left_out;
      }
    }
    *accuracy = {.mape = 100 * Ratio(sums[kRelativeErrors + c], sums[kNonzeroPoints]),
                 .mase = Ratio(scaled_errors, scaled_series),
                 .nd = Ratio(errors, sums[kSizes]),
                 .mean_wql = Ratio(sums[kQuantileLosses + c], sums[kSizes])};
    ++c;
  }
  return scores;
}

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

WindowLoss::WindowLoss(Head head, const WindowShape& shape)
    : head_(head), inference_((1 << 15) / shape.steps) {}

absl::StatusOr<Scores> WindowLoss::Score(Engine& engine, Samples& samples, Collective& group,
                                         const std::stop_token& stop) {
  std::array<double, Ledger::kLimbs + 2> sums{};
  double& loss = sums[Ledger::kLimbs];
  double& points = sums.back();
  const int width = OutputsOf(head_);
  const auto add = [&](const Batch& batch, std::span<const float> outputs) {
    const int steps = batch.WidthOf(kTargetArray);
    MUSTER_ASSIGN_OR_RETURN(const float* targets, batch.Find<float>(kTargetArray, steps));
    MUSTER_ASSIGN_OR_RETURN(const float* observed, batch.Find<float>(kObservedArray, steps));
    MUSTER_ASSIGN_OR_RETURN(const float* frames,
                            batch.Find<float>(kFrameArray, HeadFrame::kFloats));
    const double loss_before = loss;
    const double points_before = points;
    for (int64_t at = 0; at < batch.rows() * steps; ++at) {
      if (observed[at] == 0) continue;
      HeadOutputs own{};
      std::copy_n(&outputs[at * width], width, own.begin());
      loss += DifferentiateHead(head_, targets[at], HeadFrame::At(frames, at / steps).level, own);
      ++points;
    }
    inference_.NoteLoss((loss - loss_before) / (points - points_before));
    return absl::OkStatus();
  };
  MUSTER_ASSIGN_OR_RETURN(const Ledger ledger,
                          inference_.Run(engine, samples, ShareOf(samples, group), stop, add));
  const auto limbs = std::span(sums).first<Ledger::kLimbs>();
  ledger.ToLimbs(limbs);
  MUSTER_RETURN_IF_ERROR(group.Sum(sums));
  return Scores{.ledger = Ledger::FromLimbs(limbs), .loss = loss / points};
}

absl::StatusOr<Scores> Backtest(const Forecasts& forecasts, Collective& group,
                                const std::stop_token& stop) {
  std::vector<double> sums(PointsOf(forecasts.windows.series().size()));
  Previews previews(forecasts.windows);
  MUSTER_ASSIGN_OR_RETURN(const Ledger ledger,
                          forecasts.ForEach(group, stop, [&](const Forecast& forecast) {
                            Add(forecasts.windows, forecast, sums);
                            previews.Add(forecast);
                            return absl::OkStatus();
                          }));
  const auto limbs = std::span(sums).first<Ledger::kLimbs>();
  ledger.ToLimbs(limbs);
  MUSTER_RETURN_IF_ERROR(group.Sum(sums));
  ForecastScores summary = Summarize(forecasts.windows, sums);
  if (forecasts.paths > 1) summary.coverage = Ratio(sums[kCovered], sums[kPoints]);
  Scores scores{.ledger = Ledger::FromLimbs(limbs), .forecast = summary};
  MUSTER_ASSIGN_OR_RETURN(scores.previews, previews.Gather(group));
  return scores;
}

}  // namespace muster
