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

// Appends a forecast's deciles, if its window is one that an ensemble is chosen on. All are, unless
// there are very many.
void KeepDeciles(const Windows& windows, const Forecast& forecast, Deciles& deciles);

struct ForecastBlend {
  std::vector<double> shares;  // One for each candidate.
  double interval_factor = 1;
  Scores validation;
};

// Weighs the candidates for the backtest's score `metric`, and calibrates their mean's intervals.
// The first `trained` candidates are networks.
absl::StatusOr<ForecastBlend> ChooseForecastBlend(const Windows& windows,
                                                  std::span<const Deciles> candidates,
                                                  size_t trained, const std::string& metric,
                                                  const std::stop_token& stop);

}  // namespace muster
