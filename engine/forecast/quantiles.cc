#include "engine/forecast/quantiles.h"

#include <algorithm>
#include <cmath>

namespace muster {
namespace {

// The integral of the logit from 0 to `level`.
double LogitIntegral(double level) {
  if (level == 0 || level == 1) return 0;
  return level * std::log(level) + (1 - level) * std::log(1 - level);
}

// What each knot adds to the integral of the quantiles over all levels.
Knots MeanWeights() {
  Knots weights{};
  for (int knot = 0; knot + 1 < kKnots; ++knot) {
    const double from = knot == 0 ? 0 : kKnotLevels[knot];
    const double to = knot + 2 == kKnots ? 1 : kKnotLevels[knot + 1];
    const double low = Logit(kKnotLevels[knot]);
    const double upper = (LogitIntegral(to) - LogitIntegral(from) - low * (to - from)) /
                         (Logit(kKnotLevels[knot + 1]) - low);
    weights[knot] += to - from - upper;
    weights[knot + 1] += upper;
  }
  return weights;
}

}  // namespace

double Logit(double level) { return std::log(level / (1 - level)); }

double QuantileOf(const Knots& knots, double level) {
  const auto above =
      std::lower_bound(kKnotLevels.begin() + 1, kKnotLevels.end() - 1, level) - kKnotLevels.begin();
  if (kKnotLevels[above] == level) return knots[above];
  const double low = Logit(kKnotLevels[above - 1]);
  return std::lerp(knots[above - 1], knots[above],
                   (Logit(level) - low) / (Logit(kKnotLevels[above]) - low));
}

double MeanOf(const Knots& knots) {
  static const Knots kWeights = MeanWeights();
  const double median = knots[kMedianKnot];
  double mean = median;
  for (int knot = 0; knot < kKnots; ++knot) mean += kWeights[knot] * (knots[knot] - median);
  return mean;
}

}  // namespace muster
