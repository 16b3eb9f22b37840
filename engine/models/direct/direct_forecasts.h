#pragma once

#include <vector>

#include "engine/api/engine.h"
#include "engine/forecast/forecasts.h"

namespace muster {

// Turns the outputs of `direct` into forecasts, whose quantiles are sorted so that none cross. It
// borrows the engine.
class DirectForecasts : public Forecasts {
 public:
  DirectForecasts(const Windows& windows, Engine& engine) : Forecasts(windows), engine_(engine) {}

  absl::Status ForEachIn(const Batch& batch, const Visit& visit) override;

 private:
  Engine& engine_;
  std::vector<float> outputs_;
};

}  // namespace muster
