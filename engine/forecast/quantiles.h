#pragma once

#include <array>
#include <cstddef>

// A distribution that is given by its quantiles at fixed levels, its *knots*. Between two knots,
// and beyond the outermost, a quantile is linear in the logit of its level.
namespace muster {

inline constexpr std::array kKnotLevels = {0.01, 0.025, 0.05, 0.1, 0.2,  0.3,   0.4, 0.5,
                                           0.6,  0.7,   0.8,  0.9, 0.95, 0.975, 0.99};
inline constexpr int kKnots = kKnotLevels.size();
// The deciles are kDeciles knots, from kFirstDecile on.
inline constexpr int kDeciles = 9;
inline constexpr int kFirstDecile = 3;
inline constexpr int kMedianKnot = 7;

using Knots = std::array<double, kKnots>;  // Ascending.

double Logit(double level);
double QuantileOf(const Knots& knots, double level);
double MeanOf(const Knots& knots);

// The quantile loss, or pinball loss, of a quantile that the actual value exceeds by `over`.
template <typename Number>
Number QuantileLoss(Number over, Number level) {
  return over * (over < 0 ? level - 1 : level);
}

}  // namespace muster
