#pragma once

#include <memory>

#include "engine/api/engine.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/direct/direct_config.h"

// The two engines of `direct`. Predict gives each step's knots, scaled, squashed and unsorted.
namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> MakeFusedDirect(const DirectConfig& model,
                                                        const EngineSettings& settings,
                                                        const Kernels& kernels);

absl::StatusOr<std::unique_ptr<Engine>> MakeTorchDirect(const DirectConfig& model,
                                                        const EngineSettings& settings);

}  // namespace muster
