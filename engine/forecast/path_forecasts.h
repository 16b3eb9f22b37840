#pragma once

#include <vector>

#include "engine/api/engine.h"
#include "engine/forecast/forecasts.h"

namespace muster {

// The Engine of a model that forecasts by sampling. Predict gives each window's outputs step by
// step, with every step fed the true points before it.
class Forecaster : public Engine {
 public:
  // Draws the last `horizon` steps of each window along each path. `paths` gets them by window,
  // then step, then path. A window's draws depend on its key, never on the rest of the batch.
  virtual absl::Status Sample(const Batch& batch, std::vector<float>& paths) = 0;
};

// Forecasts that are the paths which a Forecaster draws. It borrows the engine.
class PathForecasts : public Forecasts {
 public:
  PathForecasts(const Windows& windows, Forecaster& engine, int paths)
      : Forecasts(windows), engine_(engine), paths_(paths) {}

  bool spreads() const override { return paths_ > 1; }
  int64_t batch_rows() const override;
  absl::Status ForEachIn(const Batch& batch, const Visit& visit) override;

 private:
  Forecaster& engine_;
  int paths_;
  std::vector<float> drawn_;
};

}  // namespace muster
