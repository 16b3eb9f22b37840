#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/api/scores.h"
#include "engine/forecast/forecasts.h"

// Choosing an ensemble of forecasters from its candidates' forecasts of the validation windows.
namespace muster {

// A candidate's deciles by window and step, each less its window's last value, which keeps their
// precision.
using Deciles = std::vector<float>;

// Returns the windows that an ensemble is chosen on: all, unless there are very many.
Windows BlendedWindows(const Windows& windows);

void AppendDeciles(const Forecast& forecast, int horizon, Deciles& deciles);
// Does that if the forecast's window is among BlendedWindows(windows).
void KeepDeciles(const Windows& windows, const Forecast& forecast, Deciles& deciles);

struct ForecastCandidate {
  std::string type;  // Of its model.
  Deciles deciles;
};

struct ForecastBlend {
  std::vector<double> shares;  // One for each candidate.
  double interval_factor = 1;
  Scores validation;
};

// Weighs the candidates for the backtest's score `metric`, and calibrates their mean's intervals.
absl::StatusOr<ForecastBlend> ChooseForecastBlend(const Windows& blended,
                                                  std::vector<ForecastCandidate> candidates,
                                                  const std::string& metric,
                                                  const std::stop_token& stop);

}  // namespace muster
