#pragma once

#include <span>
#include <vector>

#include "core/series/window_spec.h"

namespace muster {

// A forecast of one series from its own past, with the mean size of its error, for each step.
struct LocalForecast {
  std::vector<double> medians;
  std::vector<double> errors;
};

// Forecasts by exponential smoothing of a level and a season, after Holt and Winters. The level
// drifts by half the trend, as in the Theta method (Hyndman and Billah, 2003). A long season is
// fixed, and part of the last error carries over (Taylor, 2003). It averages the forecasts of many
// rates, by how well each has done lately.
//
// It reads the last spec.SmoothedPoints() of `history`, where NaN is a gap, and ignores a few
// spikes. Returns no steps if there are too few values.
LocalForecast SmoothedForecast(const WindowSpec& spec, std::span<const double> history);

}  // namespace muster
