#pragma once

#include <functional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/order/ledger.h"
#include "engine/forecast/forecaster.h"
#include "engine/forecast/windows.h"

namespace muster {

// A probabilistic forecast of one window: its sampled paths, in the data's units.
class Forecast {
 public:
  // `sorted` has each step's draws in ascending order. The Forecast borrows it.
  Forecast(const Window& window, std::span<const double> sorted, int paths)
      : window_(window), sorted_(sorted), paths_(paths) {}

  const Window& window() const { return window_; }
  double Mean(int ahead) const;
  // Interpolates between the two nearest draws, as numpy.quantile does.
  double Quantile(int ahead, double level) const;

 private:
  Window window_;
  std::span<const double> sorted_;
  size_t paths_;
};

// Draws the paths of held-out windows. It borrows all that it is given.
struct Forecasts {
  Forecaster& engine;
  const Windows& windows;
  Samples& samples;  // The samples that are cut from `windows`.
  int paths;

  // Calls `visit` on the forecast of each window of this member's share, in order, and returns the
  // ledger of those windows.
  absl::StatusOr<Ledger> ForEach(const Collective& group, const std::stop_token& stop,
                                 const std::function<absl::Status(const Forecast&)>& visit) const;
};

}  // namespace muster
