#include "engine/fused/fused_replica.h"
#include "engine/models/recurrent/recurrent_engines.h"
#include "engine/models/recurrent/recurrent_network.h"

namespace muster {
namespace {

class FusedRecurrent : public FusedReplica<RecurrentNetwork, Forecaster> {
 public:
  using FusedReplica::FusedReplica;

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    if (batch.WidthOf(kTargetArray) > network().model().training_steps) {
      return Invalid("the batch's windows are longer than those that the model trains on");
    }
    return FusedReplica::Accumulate(batch, pass);
  }

  absl::Status Sample(const Batch& batch, std::vector<float>& paths) override {
    const RecurrentConfig& model = network().model();
    MUSTER_ASSIGN_OR_RETURN(const WindowInputs inputs, WindowInputs::Of(model, batch));
    const int64_t points = int64_t{model.horizon} * model.paths;
    paths.resize(batch.rows() * points);
    const int64_t work = network().WorkPerRow(inputs) + network().work_per_step() * points;
    const int team = TeamFor(batch.rows() * work, batch.rows());
    ForChunks(inputs, batch.rows(), team,
              [&](ThreadState& thread, const WindowInputs& chunk, Range rows) {
                network().Sample(Flat(Slot::kWeights), chunk, static_cast<int>(rows.size()), seed(),
                                 thread.scratch, &paths[rows.begin * points]);
              });
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Forecaster>> MakeFusedRecurrent(const RecurrentConfig& model,
                                                               const EngineSettings& settings,
                                                               const Kernels& kernels) {
  return MakeFused<FusedRecurrent>(model, settings, kernels);
}

}  // namespace muster
