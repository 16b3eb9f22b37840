#include "coordinator/spec/forecaster_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/spec/series_rules.h"
#include "core/base/limits.h"

namespace muster {
namespace {

// Values that are not whole are modelled as counts of a unit, which is chosen so that a typical
// value has this many.
constexpr double kCountsInAnAmount = 8;

// How often a series is zero, and how often it leaves zero.
struct ZeroPattern {
  double points = 0;
  double zeros = 0;
  double starts = 0;  // Values above zero that follow a zero.
  double sum = 0;
  bool whole = true;

  explicit ZeroPattern(std::span<const double> values) {
    double last = 1;
    for (const double value : values) {
      if (std::isnan(value)) continue;
      ++points;
      zeros += value == 0 ? 1 : 0;
      starts += std::exchange(last, value) == 0 && value > 0 ? 1 : 0;
      sum += value;
      whole &= value == std::floor(value);
    }
  }

  // Whether zeros are common and scattered. Any head predicts well enough those that come in long
  // stretches, as at night.
  bool IsIntermittent() const {
    return zeros >= 0.3 * points && starts >= 2 && starts >= 0.2 * (points - zeros);
  }
};

}  // namespace

void ResolveLayers(const LayerDefaults& defaults, v1::ModelSpec& model, Rules& rules) {
  constexpr int kMaxHidden = 4096;
  constexpr int kMaxLayers = 32;
  if (model.hidden().empty()) model.add_hidden(defaults.hidden);
  rules.Require(model.hidden_size() == 1, "model.hidden",
                "is one number for a forecaster. For more layers of that width, set model.layers.");
  rules.Between("model.hidden", model.hidden(0), 1, kMaxHidden);
  if (!model.has_layers()) model.set_layers(defaults.layers);
  rules.Between("model.layers", model.layers(), 1, kMaxLayers);
  if (!model.has_dropout()) model.set_dropout(defaults.dropout);
  rules.BelowOne("model.dropout", static_cast<float>(model.dropout()));
}

void ResolveQuantiles(v1::ModelSpec& model, Rules& rules) {
  if (model.quantiles().empty()) {
    for (const double level : {0.1, 0.5, 0.9}) model.add_quantiles(level);
  }
  rules.Require(model.quantiles_size() <= 999, "model.quantiles", "has over 999 levels");
  for (const double level : model.quantiles()) {
    rules.Require(level > 0 && level < 1, "model.quantiles", "must be above 0 and below 1, not ",
                  level);
    rules.Require(std::ranges::count(model.quantiles(), level) <= 1, "model.quantiles", "lists ",
                  level, " twice");
  }
}

void ResolveLags(std::string_view key, google::protobuf::RepeatedField<int32_t>& lags,
                 Rules& rules) {
  constexpr int kMaxLags = 1000;
  std::ranges::sort(lags);
  rules.Require(lags.size() <= kMaxLags, key, "has over ", kMaxLags, " lags");
  for (const int lag : lags) rules.Between(key, lag, 1, kMaxLag);
  rules.Require(std::ranges::adjacent_find(lags) == lags.end(), key, "lists a lag twice");
}

absl::Status CheckLongestLag(std::string_view key, int lag, const TrainingSeries& train) {
  const int64_t longest = train.LengthAt(1);
  if (lag == 1 || lag < longest) return absl::OkStatus();
  return Invalid(key, ": ", lag, " reaches beyond the longest training series, which has ",
                 Count(longest, "point"));
}

size_t FitCounts(const TrainingSeries& train, v1::SeriesSchema& schema) {
  if (!schema.nonnegative()) return 0;
  bool whole = true;
  std::vector<double> amounts;  // The mean value above zero of each intermittent series.
  for (const std::span<const double> values : train.targets) {
    const ZeroPattern demand(values);
    whole &= demand.whole;
    if (demand.IsIntermittent()) amounts.push_back(demand.sum / (demand.points - demand.zeros));
  }
  // Whole numbers lose little by being taken as counts, so a few intermittent series are enough.
  // Other values may be rounded, so then half the series must be intermittent.
  if (amounts.empty() || amounts.size() * (whole ? 20 : 2) < train.targets.size()) return 0;
  std::ranges::sort(amounts);
  schema.set_count_unit(whole ? 1 : amounts[amounts.size() / 10] / kCountsInAnAmount);
  return amounts.size();
}

void SetDraws(double draws, int64_t windows, v1::TrainSpec& train) {
  constexpr double kFewestEpochs = 4;
  constexpr double kUsualEpochs = 20;
  if (train.has_max_steps()) return;
  const double passes = draws / static_cast<double>(windows);
  if (passes >= kFewestEpochs) {
    train.set_epochs(std::llround(passes));
    return;
  }
  train.set_epochs(std::llround(kUsualEpochs));
  train.set_steps_per_epoch(
      std::llround(std::ceil(draws / static_cast<double>(train.batch_size()) / kUsualEpochs)));
}

}  // namespace muster
