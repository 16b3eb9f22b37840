#pragma once

#include <memory>

#include "engine/forecast/path_forecasts.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// Makes a recurrent model's fused engine. `kernels` must outlive it.
absl::StatusOr<std::unique_ptr<Forecaster>> MakeFusedRecurrent(const RecurrentConfig& model,
                                                               const EngineSettings& settings,
                                                               const Kernels& kernels);

// Makes a recurrent model's reference engine, on LibTorch.
absl::StatusOr<std::unique_ptr<Forecaster>> MakeTorchRecurrent(const RecurrentConfig& model,
                                                               const EngineSettings& settings);

}  // namespace muster
