#include "engine/models/mlp/fused_mlp.h"

#include "engine/fused/fused_replica.h"
#include "engine/models/mlp/mlp_network.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> MakeFusedMlp(const MlpConfig& model,
                                                     const EngineSettings& settings,
                                                     const Kernels& kernels) {
  return MakeFused<FusedReplica<MlpNetwork>>(model, settings, kernels);
}

}  // namespace muster
