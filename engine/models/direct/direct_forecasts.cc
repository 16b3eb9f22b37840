#include "engine/models/direct/direct_forecasts.h"

#include <algorithm>
#include <cmath>

#include "engine/models/direct/direct_config.h"

namespace muster {
namespace {

// The inverse of Squashed, up to kLargestTarget.
double Unsquashed(double output) {
  const double excess = std::abs(output) - kKnee;
  if (excess <= 0 || !std::isfinite(excess)) return output;
  return std::copysign(std::min<double>(kKnee + std::expm1(excess), kLargestTarget), output);
}

}  // namespace

absl::Status DirectForecasts::ForEachIn(const Batch& batch, const Visit& visit) {
  MUSTER_RETURN_IF_ERROR(engine_.Predict(batch, outputs_));
  std::vector<Knots> knots(windows().spec().horizon);
  for (auto next = outputs_.begin(); const uint64_t id : batch.ids) {
    const Window window = windows().At(id);
    for (Knots& step : knots) {
      for (double& knot : step) knot = window.center + window.scale * Unsquashed(*next++);
    }
    MUSTER_RETURN_IF_ERROR(Give(window, knots, visit));
  }
  return absl::OkStatus();
}

}  // namespace muster
