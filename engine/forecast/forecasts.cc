#include "engine/forecast/forecasts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/wording.h"
#include "engine/train/inference.h"

namespace muster {

double Forecast::Mean(int ahead) const {
  if (paths_ == 0) return std::max(MeanOf(knots_[ahead]), window_.nonnegative ? 0 : -HUGE_VAL);
  const std::span<const double> draws = sorted_.subspan(ahead * paths_, paths_);
  return std::reduce(draws.begin(), draws.end()) / static_cast<double>(paths_);
}

double Forecast::Quantile(int ahead, double level) const {
  if (paths_ == 0) {
    const double value =
        std::max(QuantileOf(knots_[ahead], level), window_.nonnegative ? 0 : -HUGE_VAL);
    return whole_ ? std::round(value) : value;
  }
  const std::span<const double> draws = sorted_.subspan(ahead * paths_, paths_);
  const double place = level * static_cast<double>(paths_ - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(draws[below], draws[std::min(below + 1, paths_ - 1)], place - std::floor(place));
}

Knots Forecast::KnotsAt(int ahead) const {
  if (paths_ == 0) return knots_[ahead];
  Knots knots{};
  for (int knot = 0; knot < kKnots; ++knot) knots[knot] = Quantile(ahead, kKnotLevels[knot]);
  return knots;
}

absl::StatusOr<Ledger> Forecasts::ForEach(Samples& samples, const Collective& group,
                                          const std::stop_token& stop, const Visit& visit) {
  return Inference(batch_rows())
      .ForEachBatch(samples, ShareOf(samples, group), stop,
                    [&](const Batch& batch) { return ForEachIn(batch, visit); });
}

absl::Status Forecasts::Limit(const Window& window, std::span<double> values) {
  for (double& value : values) {
    if (!std::isfinite(value)) {
      return absl::OutOfRangeError(
          absl::StrCat("the forecast of series ", Quoted(window.series->name), " is not finite"));
    }
    if (window.nonnegative) value = std::max(value, 0.0);
  }
  return absl::OkStatus();
}

absl::Status Forecasts::Give(const Window& window, std::span<Knots> knots,
                             const Visit& visit) const {
  for (Knots& step : knots) {
    MUSTER_RETURN_IF_ERROR(Limit(window, step));
    if (!std::ranges::is_sorted(step)) std::ranges::sort(step);
  }
  return visit(Forecast(window, knots, windows_.spec().whole));
}

}  // namespace muster
