#pragma once

#include <memory>

#include "engine/api/engine.h"
#include "engine/models/mlp/mlp_config.h"

namespace muster {

// Makes a multilayer perceptron's reference engine: LibTorch's operators, autograd and optimizer
// kernels, on any device that LibTorch has. It sets LibTorch's thread count, which is shared by the
// whole process.
absl::StatusOr<std::unique_ptr<Engine>> MakeTorchMlp(const MlpConfig& model,
                                                     const EngineSettings& settings);

}  // namespace muster
