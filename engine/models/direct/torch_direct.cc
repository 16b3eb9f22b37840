#include "ATen/ops/cat.h"
#include "ATen/ops/linear.h"
#include "ATen/ops/tensor.h"
#include "engine/models/direct/direct_engines.h"
#include "engine/torch/torch_replica.h"

namespace muster {
namespace {

class TorchDirect : public TorchReplica<DirectConfig> {
 public:
  TorchDirect(const DirectConfig& model, const EngineSettings& settings)
      : TorchReplica(model, settings, model.layers),
        levels_(at::tensor(at::ArrayRef<double>(kKnotLevels), at::kFloat).to(device())) {}

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_RETURN_IF_ERROR(Check(batch));
    const int width = DirectInputs::OutputsOf(model());
    outputs.resize(batch.rows() * width);
    return GuardTorch([&] {
      InParts(batch, [&](const TorchBatch& part, Range rows) {
        Borrow(outputs.data() + rows.begin * width, {rows.size(), model().horizon, kKnots})
            .copy_(KnotsOf(part, at::kFloat));
      });
      return absl::OkStatus();
    });
  }

 private:
  absl::Status Check(const Batch& batch) const override {
    return DirectInputs::Of(model(), batch).status();
  }

  at::Tensor LossOf(const TorchBatch& batch, at::ScalarType precision) const override {
    const at::Tensor over = batch[kTargetArray].unsqueeze(2).sub(KnotsOf(batch, precision));
    const at::Tensor weights = batch[kObservedArray].mul(batch.weights.ne(0).unsqueeze(1));
    return over.mul(levels_.sub(over.lt(0).to(at::kFloat))).mean(2).mul(weights).sum().mul(2);
  }

  // Returns the outputs by window, step and knot. The mix is in float32 in any precision.
  at::Tensor KnotsOf(const TorchBatch& batch, at::ScalarType precision) const {
    const int64_t rows = batch.rows();
    const int64_t horizon = model().horizon;
    auto next = parameters().begin();
    const auto linear = [&next](const at::Tensor& x, bool has_bias) {
      const at::Tensor weight = next++->to(x.scalar_type());
      return has_bias ? at::linear(x, weight, next++->to(x.scalar_type())) : at::linear(x, weight);
    };
    at::Tensor state = batch[kInputsArray];
    if (model().embedded_columns > 0)
      state = at::cat({Embed(batch[kCategoriesArray].to(at::kLong)), state}, 1);
    state = linear(state.to(precision), true);
    for (int block = 0; block < model().layers; ++block)
      state = state.add(linear(Drop(linear(state, true).relu(), batch, block), false));
    const at::Tensor codes = linear(state, true).view({rows, horizon, kStepCode});
    at::Tensor mix = linear(state.to(at::kFloat), true);
    mix = mix.add(linear(batch[kInputsArray], false)).mul(DirectConfig::kMixFactor);

    const at::Tensor steps =
        batch[kStepsArray].reshape({rows, model().step_inputs, horizon}).transpose(1, 2);
    const at::Tensor units = linear(at::cat({codes, steps.to(precision)}, 2), true).relu();
    const at::Tensor offsets = linear(units.to(at::kFloat), true);
    const at::Tensor gates = mix.narrow(1, horizon, model().step_inputs).unsqueeze(1);
    const at::Tensor locations = mix.narrow(1, 0, horizon).add(steps.mul(gates).sum(2));
    const at::Tensor spreads =
        mix.narrow(1, model().mixed() - 1, 1)
            .clamp(DirectConfig::kLeastLogSpread, DirectConfig::kMostLogSpread)
            .exp();
    return offsets.mul(spreads.unsqueeze(2)).add(locations.unsqueeze(2));
  }

  at::Tensor levels_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> MakeTorchDirect(const DirectConfig& model,
                                                        const EngineSettings& settings) {
  return MakeTorch<TorchDirect>(model, settings);
}

}  // namespace muster
