#include "worker/engine/torch_engine.h"

#include <optional>

#include "ATen/ops/cat.h"
#include "ATen/ops/cross_entropy_loss.h"
#include "ATen/ops/gelu.h"
#include "ATen/ops/linear.h"
#include "worker/engine/torch_replica.h"

namespace muster {
namespace {

class TorchEngine : public TorchReplica<ModelConfig> {
 public:
  using TorchReplica::TorchReplica;

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    MUSTER_ASSIGN_OR_RETURN(const ModelInputs inputs, ModelInputs::Of(model(), batch));
    if (batch.rows() == 0) return 0.0;
    return GuardTorch([&]() -> absl::StatusOr<double> {
      const at::Tensor weights = Borrow(inputs.weights, {batch.rows()}).to(device());
      const at::Tensor targets =
          Borrow(inputs.targets, {batch.rows()}).to(device()).masked_fill(weights.eq(0), 0);
      const at::Tensor outputs =
          Forward(inputs, batch.rows(), DropoutMask::PassKey(config().seed, pass));
      const at::Tensor loss = Losses(outputs, targets).mul(weights).sum();
      loss.backward();
      return loss.item<double>();
    });
  }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_ASSIGN_OR_RETURN(const ModelInputs inputs, ModelInputs::Of(model(), batch));
    outputs.resize(batch.rows() * model().outputs);
    if (batch.rows() == 0) return absl::OkStatus();
    return GuardTorch([&] {
      const c10::NoGradGuard no_grad;
      Borrow(outputs.data(), {batch.rows(), model().outputs})
          .copy_(Forward(inputs, batch.rows(), std::nullopt));
      return absl::OkStatus();
    });
  }

 private:
  // The embeddings, the numbers, and the one-hot runs written out.
  at::Tensor DenseInputs(const ModelInputs& inputs, int64_t rows) const {
    const InputShape& shape = model().inputs;
    at::Tensor numbers = Borrow(inputs.numbers, {rows, shape.numbers}).to(device());
    if (shape.categorical_columns() == 0) return numbers;
    const at::Tensor slots =
        Borrow(inputs.categories, {rows, shape.categorical_columns()}).to(device(), at::kLong);
    // An index of -1 lands in a spare first column.
    const at::Tensor runs = at::zeros({rows, shape.one_hot_slots + 1}, device())
                                .scatter_(1, slots.narrow(1, 0, shape.one_hot_columns).add(1), 1)
                                .narrow(1, 1, shape.one_hot_slots);
    if (shape.embedded_columns == 0) return at::cat({numbers, runs}, 1);
    const at::Tensor chosen = slots.narrow(1, shape.one_hot_columns, shape.embedded_columns);
    return at::cat({Embed(chosen), numbers, runs}, 1);
  }

  at::Tensor Activate(const at::Tensor& x) const {
    if (model().activation == Activation::kTanh) return x.tanh();
    if (model().activation == Activation::kSigmoid) return x.sigmoid();
    if (model().activation == Activation::kGelu) return at::gelu(x);
    return x.relu();
  }

  at::Tensor Forward(const ModelInputs& inputs, int64_t rows,
                     std::optional<uint64_t> dropout_key) const {
    at::Tensor x = DenseInputs(inputs, rows);
    for (size_t layer = 0;; ++layer) {
      x = at::linear(x, parameters()[2 * layer], parameters()[2 * layer + 1]);
      if (layer == model().hidden.size()) return x;
      x = Activate(x);
      if (dropout_key && model().dropout > 0) {
        x = Drop(x, DropoutMask(model().dropout, *dropout_key, layer), inputs.ids);
      }
    }
  }

  at::Tensor Losses(const at::Tensor& outputs, const at::Tensor& targets) const {
    const Loss loss = model().loss;
    if (loss == Loss::kCrossEntropy) {
      return at::cross_entropy_loss(outputs, targets.to(at::kLong), {}, at::Reduction::None);
    }
    return NumberLosses(loss, outputs.squeeze(1), targets);
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> MakeTorchEngine(const EngineConfig& config) {
  return MakeTorch<TorchEngine>(config);
}

}  // namespace muster
