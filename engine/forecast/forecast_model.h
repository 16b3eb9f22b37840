#pragma once

#include <memory>

#include "core/series/window_spec.h"
#include "engine/api/model.h"
#include "engine/forecast/forecasts.h"

namespace muster {

// A model whose samples are windows of series. What it makes borrows the arguments, whose windows
// must have its own spec.
class ForecastModel : public Model {
 public:
  virtual const WindowSpec& windows() const = 0;

  // Returns the data loader that cuts the model's batches.
  virtual std::unique_ptr<Samples> MakeSamples(const Windows& windows, WindowUse use) const = 0;

  // `engine` is one that MakeEngine gave.
  virtual std::unique_ptr<Forecasts> MakeForecasts(const Windows& windows,
                                                   Engine& engine) const = 0;
};

}  // namespace muster
