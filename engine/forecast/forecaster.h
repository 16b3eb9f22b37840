#pragma once

#include <memory>
#include <vector>

#include "core/series/window_spec.h"
#include "engine/api/model.h"

namespace muster {

// The Engine of a forecasting model. Predict gives each window's outputs step by step, with every
// step fed the true points before it.
class Forecaster : public Engine {
 public:
  // Draws the last `horizon` steps of each window along each path. `paths` gets them by window,
  // then step, then path. A window's draws depend on its key, never on the rest of the batch.
  virtual absl::Status Sample(const Batch& batch, std::vector<float>& paths) = 0;
};

// A model whose samples are windows of series, as WindowSamples cuts them.
class ForecastModel : public Model {
 public:
  virtual const WindowSpec& windows() const = 0;

  // The number of paths that Forecaster::Sample draws for a window.
  virtual int paths() const = 0;

  // Does what MakeEngine does, but returns the engine as a Forecaster.
  virtual absl::StatusOr<std::unique_ptr<Forecaster>> MakeForecaster(
      const EngineSettings& settings) = 0;

  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) final {
    return MakeForecaster(settings);
  }
};

}  // namespace muster
