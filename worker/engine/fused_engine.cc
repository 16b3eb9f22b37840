#include "worker/engine/fused_engine.h"

#include "worker/engine/fused_network.h"
#include "worker/engine/fused_replica.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> MakeFusedEngine(const EngineConfig& config,
                                                        const Kernels& kernels) {
  return MakeFused<FusedReplica<FusedNetwork>>(config, kernels);
}

}  // namespace muster
