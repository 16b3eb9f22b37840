#pragma once

#include <memory>

#include "engine/api/engine.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/mlp/mlp_config.h"

namespace muster {

// Makes a multilayer perceptron's fused engine: hand-derived gradients in SIMD kernels, with no
// allocation in a step. `kernels` must outlive it.
absl::StatusOr<std::unique_ptr<Engine>> MakeFusedMlp(const MlpConfig& model,
                                                     const EngineSettings& settings,
                                                     const Kernels& kernels);

}  // namespace muster
