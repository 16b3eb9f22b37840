#pragma once

#include <memory>
#include <vector>

#include "engine/api/engine.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// An engine for a RecurrentConfig. Predict gives each window's outputs step by step, with every step
// fed the true points before it.
class Forecaster : public Engine {
 public:
  // Unrolls each window up to its last `horizon` steps, and then draws those along each path.
  // `paths` gets them by window, then step, then path. A window's draws depend on its key, never on
  // the rest of the batch.
  virtual absl::Status Sample(const Batch& batch, std::vector<float>& paths) = 0;
};

using ForecasterConfig = EngineConfigOf<RecurrentConfig>;

// As MakeFusedEngine and MakeTorchEngine.
absl::StatusOr<std::unique_ptr<Forecaster>> MakeFusedForecaster(const ForecasterConfig& config,
                                                                const Kernels& kernels);
absl::StatusOr<std::unique_ptr<Forecaster>> MakeTorchForecaster(const ForecasterConfig& config);

}  // namespace muster
