#include "engine/models/mlp/torch_mlp.h"

#include <ATen/ops/selu.h>
#include <ATen/ops/silu.h>

#include "ATen/ops/cat.h"
#include "ATen/ops/cross_entropy_loss.h"
#include "ATen/ops/gelu.h"
#include "ATen/ops/linear.h"
#include "engine/torch/torch_replica.h"

namespace muster {
namespace {

class TorchMlp : public TorchReplica<MlpConfig> {
 public:
  TorchMlp(const MlpConfig& model, const EngineSettings& settings)
      : TorchReplica(model, settings, static_cast<int>(model.hidden.size())) {
    if (!model.tabular || model.tabular->ramps == 0) return;
    const auto send = [&](const std::vector<float>& values) {
      return Borrow(values.data(), {model.tabular->ramps, model.inputs.numbers})
          .clone()
          .to(device());
    };
    middles_ = send(model.tabular->middles);
    slopes_ = send(model.tabular->slopes);
  }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_RETURN_IF_ERROR(Check(batch));
    const int width = model().outputs;
    outputs.resize(batch.rows() * width);
    return GuardTorch([&] {
      InParts(batch, [&](const TorchBatch& part, Range rows) {
        Borrow(outputs.data() + rows.begin * width, {rows.size(), width})
            .copy_(Forward(part, at::kFloat));
      });
      return absl::OkStatus();
    });
  }

 private:
  absl::Status Check(const Batch& batch) const override {
    return MlpInputs::Of(model(), batch).status();
  }

  at::Tensor LossOf(const TorchBatch& batch, at::ScalarType precision) const override {
    const at::Tensor targets = batch[kTargetArray].masked_fill(batch.weights.eq(0).unsqueeze(1), 0);
    return Losses(Forward(batch, precision), targets).mul(batch.weights).sum();
  }

  // Computes what NumberEmbedding describes.
  at::Tensor EmbedNumbers(const TabularParts& parts, const at::Tensor& numbers) const {
    auto next = parameters().begin() + 2 * int64_t{layers() + 1} + layers();
    const at::Tensor& gain = *next++;
    const at::Tensor z = numbers.unsqueeze(1);
    at::Tensor sums = z.new_zeros({z.size(0), kNumberEmbeddingSize, z.size(2)});
    // Each number has weights of its own, so the numbers are the batch of the product.
    const auto add = [&sums](const at::Tensor& bases, const at::Tensor& weights) {
      sums = sums.add(bases.permute({2, 0, 1}).bmm(weights.permute({2, 0, 1})).permute({1, 2, 0}));
    };
    if (parts.waves > 0) {
      add(z.mul(next[0]).add(next[1]).cos(), next[2]);
      next += 3;
    }
    if (parts.ramps > 0) add(z.sub(middles_).mul(slopes_).clamp(-0.5, 0.5), *next);
    return at::cat({z, sums}, 1).mul(gain).flatten(1);
  }

  // Returns the first layer's inputs: the embeddings, the numbers, and the one-hot vectors.
  at::Tensor DenseInputs(const TorchBatch& batch) const {
    const InputShape& shape = model().inputs;
    at::Tensor numbers = batch[kNumbersArray];
    if (const auto& parts = model().tabular; parts && shape.numbers > 0)
      numbers = EmbedNumbers(*parts, numbers);
    if (shape.categorical_columns() == 0) return numbers;
    const at::Tensor slots = batch[kCategoriesArray].to(at::kLong);
    // An index of -1 lands in a spare first column.
    const at::Tensor runs = numbers.new_zeros({batch.rows(), shape.one_hot_slots + 1})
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
    if (model().activation == Activation::kSilu) return at::silu(x);
    if (model().activation == Activation::kSelu) return at::selu(x);
    return x.relu();
  }

  at::Tensor Forward(const TorchBatch& batch, at::ScalarType precision) const {
    at::Tensor x = DenseInputs(batch).to(precision);
    for (int64_t layer = 0;; ++layer) {
      x = at::linear(x, parameters()[2 * layer].to(precision),
                     parameters()[2 * layer + 1].to(precision));
      if (layer == layers()) return x.to(at::kFloat);
      at::Tensor active = Activate(x);
      if (model().tabular) {
        const at::Tensor& shares = parameters()[2 * int64_t{layers() + 1} + layer];
        active = x.addcmul(shares.to(precision), active.sub(x));
      }
      x = Drop(active, batch, layer);
    }
  }

  at::Tensor Losses(const at::Tensor& outputs, const at::Tensor& targets) const {
    const Loss loss = model().loss;
    if (loss == Loss::kCrossEntropy) {
      return at::cross_entropy_loss(outputs, targets.squeeze(1).to(at::kLong), {},
                                    at::Reduction::None, /*ignore_index=*/-100, model().smoothing);
    }
    return NumberLosses(loss, outputs, targets).mean(1);
  }

  at::Tensor middles_;  // As in TabularParts.
  at::Tensor slopes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> MakeTorchMlp(const MlpConfig& model,
                                                     const EngineSettings& settings) {
  return MakeTorch<TorchMlp>(model, settings);
}

}  // namespace muster
