#pragma once

#include <functional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/order/ledger.h"
#include "engine/forecast/forecaster.h"
#include "engine/forecast/windows.h"

namespace muster {

// A window's forecast, in the data's units.
class Forecast {
 public:
  // `sorted` has each step's draws, ascending. It is borrowed.
  Forecast(const Window& window, std::span<const double> sorted, int paths)
      : window_(window), sorted_(sorted), paths_(paths) {}

  const Window& window() const { return window_; }
  double Mean(int ahead) const;
  // Interpolated between the two nearest draws, as NumPy's is.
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
  Samples& samples;  // Of those windows.
  int paths;

  // Calls `visit` on each of this member's share, in order, and returns their ledger.
  absl::StatusOr<Ledger> ForEach(const Collective& group, const std::stop_token& stop,
                                 const std::function<absl::Status(const Forecast&)>& visit) const;
};

}  // namespace muster
