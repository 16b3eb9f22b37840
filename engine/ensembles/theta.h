#pragma once

#include <span>
#include <vector>

namespace muster {

// A forecast of one series from its own past, with the mean size of its error, for each step.
struct LocalForecast {
  std::vector<double> medians;
  std::vector<double> errors;
};

// Forecasts by the Theta method, in the form of Hyndman and Billah (2003): the values without their
// season are smoothed exponentially, and go on with half their trend. NaN is a gap. Returns no
// steps if there are too few values.
LocalForecast ThetaForecast(std::span<const double> history, int season, int horizon);

}  // namespace muster
