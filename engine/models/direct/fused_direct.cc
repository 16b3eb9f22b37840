#include "engine/fused/fused_replica.h"
#include "engine/models/direct/direct_engines.h"
#include "engine/models/direct/direct_network.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Engine>> MakeFusedDirect(const DirectConfig& model,
                                                        const EngineSettings& settings,
                                                        const Kernels& kernels) {
  return MakeFused<FusedReplica<DirectNetwork>>(model, settings, kernels);
}

}  // namespace muster
