#pragma once

#include <memory>

#include "engine/api/engine.h"

namespace muster {

// The reference engine: LibTorch's operators, autograd and optimizer kernels, on any device that
// LibTorch has. It sets LibTorch's thread count, which is shared by the whole process.
absl::StatusOr<std::unique_ptr<Engine>> MakeTorchEngine(const EngineConfig& config);

}  // namespace muster
