#include "core/series/direct_layout.h"

#include <algorithm>

namespace muster {
namespace {

// The latest points have a bin each, and two wider bins lie before them.
std::vector<Range> BinsOf(const WindowSpec& spec) {
  constexpr int kMostSingles = 16;
  const int singles = std::min({spec.horizon, kMostSingles, spec.context});
  std::vector<Range> bins;
  for (int back = 0; back < std::min(4 * singles, spec.context);) {
    const int next = std::min(back < singles ? back + 1 : 2 * back, spec.context);
    bins.push_back({-next, -back});
    back = next;
  }
  return bins;
}

int WidthOf(const Feature& feature) {
  if (feature.categorical()) return feature.embedded ? 0 : feature.slots();
  return feature.flag_missing ? 2 : 1;
}

}  // namespace

DirectLayout::DirectLayout(const WindowSpec& spec)
    : horizon(spec.horizon),
      recent(std::min(spec.context, std::max(spec.horizon, spec.season))),
      bins(BinsOf(spec)) {
  const std::vector<int>& lags = spec.seasonal_lags;
  const auto calendar = static_cast<int>(2 * spec.cycles.size());
  reach = std::max({spec.context, spec.scale_length, recent + (lags.empty() ? 1 : lags.back())});
  profiles = static_cast<int>(lags.size()) + (lags.size() >= kLagsForMedian ? 1 : 0);
  inputs = spec.context + kSummaryInputs + kInputsPerLag * static_cast<int>(lags.size()) + calendar;
  if (spec.smoothed) {
    ++profiles;
    inputs += kSmoothedInputs;
  }
  step_inputs = profiles + calendar;
  for (int f = 0; const Feature& feature : spec.schema.features) {
    const int width = widths.emplace_back(WidthOf(feature));
    const bool varies = f < spec.covariates();
    inputs += width * (varies ? static_cast<int>(bins.size()) : 1);
    if (varies) step_inputs += width * (f < spec.past_covariates ? 1 : kViewsOfFuture);
    ++f;
  }
}

int64_t DirectLayout::Weights(int hidden, int layers) const {
  const int64_t mixed = int64_t{horizon} + step_inputs + 1;
  return inputs * (hidden + mixed) +
         hidden * (int64_t{2} * layers * hidden + int64_t{horizon} * kStepCode + mixed);
}

int64_t DirectLayout::Work(int hidden, int layers) const {
  constexpr int kStepOutputs = 16;
  return Weights(hidden, layers) +
         int64_t{horizon} * (kStepCode + step_inputs + kStepOutputs) * kStepUnits;
}

}  // namespace muster
