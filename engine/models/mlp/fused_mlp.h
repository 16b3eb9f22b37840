#pragma once

#include <memory>

#include "engine/api/engine.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

// The CPU engine: hand-derived gradients in SIMD kernels, with no allocation in a step. `kernels`
// is one of SupportedKernels().
absl::StatusOr<std::unique_ptr<Engine>> MakeFusedEngine(const EngineConfig& config,
                                                        const Kernels& kernels);

}  // namespace muster
