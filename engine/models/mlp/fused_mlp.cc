#include "engine/models/mlp/fused_mlp.h"

#include "engine/models/mlp/mlp_network.h"
#include "engine/fused/fused_replica.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> MakeFusedEngine(const EngineConfig& config,
                                                        const Kernels& kernels) {
  return MakeFused<FusedReplica<MlpNetwork>>(config, kernels);
}

}  // namespace muster
