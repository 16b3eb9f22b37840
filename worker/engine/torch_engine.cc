#include "worker/engine/torch_engine.h"

#include <array>
#include <cmath>
#include <utility>

#include "ATen/Parallel.h"
#include "ATen/core/Tensor.h"
#include "ATen/ops/_fused_adam.h"
#include "ATen/ops/_fused_adamw.h"
#include "ATen/ops/_fused_sgd.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/cross_entropy_loss.h"
#include "ATen/ops/embedding.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "ATen/ops/gelu.h"
#include "ATen/ops/huber_loss.h"
#include "ATen/ops/l1_loss.h"
#include "ATen/ops/linear.h"
#include "ATen/ops/mse_loss.h"
#include "ATen/ops/scalar_tensor.h"
#include "ATen/ops/zeros.h"
#include "c10/core/GradMode.h"
#include "worker/engine/dropout.h"
#include "worker/engine/flush_denormals.h"
#include "worker/engine/torch_guard.h"

namespace muster {
namespace {

template <typename T>
at::Tensor Borrow(const T* values, at::IntArrayRef shape) {
  return at::from_blob(const_cast<T*>(values), shape, c10::CppTypeToScalarType<T>::value);
}

class TorchEngine : public Engine {
 public:
  explicit TorchEngine(EngineConfig config) : config_(std::move(config)), device_(config_.device) {
    at::set_num_threads(config_.threads);
    const Tensors shapes = ZeroTensors(config_.model);
    int64_t size = 0;
    for (const NamedTensor& tensor : shapes) size += std::ssize(tensor.values);
    for (at::Tensor& flat : slots_) flat = at::zeros({size}, device_);

    // Parameters and their gradients are views, so that one call reduces or steps them all.
    int64_t offset = 0;
    for (const NamedTensor& tensor : shapes) {
      const auto view = [&](Slot slot) {
        return Flat(slot).narrow(0, offset, std::ssize(tensor.values)).view(tensor.shape).detach();
      };
      parameters_.push_back(view(Slot::kWeights).requires_grad_());
      parameters_.back().mutable_grad() = view(Slot::kGradients);
      offset += std::ssize(tensor.values);
    }
  }

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    MUSTER_ASSIGN_OR_RETURN(const ModelInputs inputs, ModelInputs::Of(config_.model, batch));
    if (batch.rows() == 0) return 0.0;
    return GuardTorch([&]() -> absl::StatusOr<double> {
      const at::Tensor weights = Borrow(inputs.weights, {batch.rows()}).to(device_);
      const at::Tensor targets =
          Borrow(inputs.targets, {batch.rows()}).to(device_).masked_fill(weights.eq(0), 0);
      const at::Tensor outputs =
          Forward(inputs, batch.rows(), DropoutMask::PassKey(config_.seed, pass));
      const at::Tensor loss = Losses(outputs, targets).mul(weights).sum();
      loss.backward();
      return loss.item<double>();
    });
  }

  absl::Status Reduce(Collective& group, std::span<float> tally) override {
    if (group.size() == 1) return absl::OkStatus();
    return GuardTorch([&] {
      const at::Tensor host = Flat(Slot::kGradients).cpu();  // The same tensor, on the CPU.
      MUSTER_RETURN_IF_ERROR(group.Sum(std::span(host.data_ptr<float>(), host.numel()), tally));
      Flat(Slot::kGradients).copy_(host);
      return absl::OkStatus();
    });
  }

  absl::StatusOr<bool> Apply(const Update& update) override {
    return GuardTorch([&]() -> absl::StatusOr<bool> {
      [[maybe_unused]] const FlushDenormals flush;
      const at::Tensor& gradients = Flat(Slot::kGradients);
      const auto norm = gradients.norm().item<double>();
      if (std::isfinite(norm)) {
        gradients.mul_(config_.optimizer.GradientScale(norm, update.total_weight));
        Step(update);
      }
      gradients.zero_();
      return std::isfinite(norm);
    });
  }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_ASSIGN_OR_RETURN(const ModelInputs inputs, ModelInputs::Of(config_.model, batch));
    outputs.resize(batch.rows() * config_.model.outputs);
    if (batch.rows() == 0) return absl::OkStatus();
    return GuardTorch([&] {
      const c10::NoGradGuard no_grad;
      Borrow(outputs.data(), {batch.rows(), config_.model.outputs})
          .copy_(Forward(inputs, batch.rows(), std::nullopt));
      return absl::OkStatus();
    });
  }

  absl::StatusOr<Tensors> Export(Slot slot) const override {
    return GuardTorch([&]() -> absl::StatusOr<Tensors> {
      Tensors tensors = ZeroTensors(config_.model);
      Zip(tensors, slot, [](const at::Tensor& host, const at::Tensor& own) { host.copy_(own); });
      return tensors;
    });
  }

  absl::Status Import(Slot slot, const Tensors& tensors) override {
    MUSTER_RETURN_IF_ERROR(CheckShapes(config_.model, tensors));
    return GuardTorch([&] {
      Zip(tensors, slot, [](const at::Tensor& host, const at::Tensor& own) { own.copy_(host); });
      return absl::OkStatus();
    });
  }

 private:
  const at::Tensor& Flat(Slot slot) const { return slots_[static_cast<size_t>(slot)]; }

  // Calls `visit` with each of `tensors` and its part of the slot, both flat.
  template <typename Visit>
  void Zip(const Tensors& tensors, Slot slot, const Visit& visit) const {
    int64_t offset = 0;
    for (const NamedTensor& tensor : tensors) {
      const int64_t size = std::ssize(tensor.values);
      visit(Borrow(tensor.values.data(), {size}), Flat(slot).narrow(0, offset, size));
      offset += size;
    }
  }

  // The embeddings, the numbers, and the one-hot runs written out.
  at::Tensor DenseInputs(const ModelInputs& inputs, int64_t rows) const {
    const InputShape& shape = config_.model.inputs;
    at::Tensor numbers = Borrow(inputs.numbers, {rows, shape.numbers}).to(device_);
    if (shape.categorical_columns() == 0) return numbers;
    const at::Tensor slots =
        Borrow(inputs.categories, {rows, shape.categorical_columns()}).to(device_, at::kLong);
    // An index of -1 lands in a spare first column.
    const at::Tensor runs = at::zeros({rows, shape.one_hot_slots + 1}, device_)
                                .scatter_(1, slots.narrow(1, 0, shape.one_hot_columns).add(1), 1)
                                .narrow(1, 1, shape.one_hot_slots);
    if (shape.embedded_columns == 0) return at::cat({numbers, runs}, 1);
    const at::Tensor chosen = slots.narrow(1, shape.one_hot_columns, shape.embedded_columns);
    const at::Tensor embedded =
        at::embedding(parameters_.back(), chosen.clamp_min(0)).mul(chosen.ge(0).unsqueeze(2));
    return at::cat({embedded.flatten(1), numbers, runs}, 1);
  }

  at::Tensor Activate(const at::Tensor& x) const {
    if (config_.model.activation == Activation::kTanh) return x.tanh();
    if (config_.model.activation == Activation::kSigmoid) return x.sigmoid();
    if (config_.model.activation == Activation::kGelu) return at::gelu(x);
    return x.relu();
  }

  at::Tensor Drop(const at::Tensor& x, const DropoutMask& mask, const uint64_t* ids) const {
    const at::Tensor factors = at::empty(x.sizes(), at::kFloat);
    auto* factor = factors.data_ptr<float>();
    const auto units = static_cast<uint32_t>(x.size(1));
    for (const uint64_t id : std::span(ids, x.size(0))) {
      for (uint32_t unit = 0; unit < units; ++unit) *factor++ = mask.Factor(id, unit);
    }
    return x.mul(factors.to(device_));
  }

  at::Tensor Forward(const ModelInputs& inputs, int64_t rows,
                     std::optional<uint64_t> dropout_key) const {
    at::Tensor x = DenseInputs(inputs, rows);
    for (size_t layer = 0;; ++layer) {
      x = at::linear(x, parameters_[2 * layer], parameters_[2 * layer + 1]);
      if (layer == config_.model.hidden.size()) return x;
      x = Activate(x);
      if (dropout_key && config_.model.dropout > 0) {
        x = Drop(x, DropoutMask(config_.model.dropout, *dropout_key, layer), inputs.ids);
      }
    }
  }

  at::Tensor Losses(const at::Tensor& outputs, const at::Tensor& targets) const {
    constexpr int64_t kEach = at::Reduction::None;
    const Loss loss = config_.model.loss;
    if (loss == Loss::kCrossEntropy) {
      return at::cross_entropy_loss(outputs, targets.to(at::kLong), {}, kEach);
    }
    if (loss == Loss::kMae) return at::l1_loss(outputs.squeeze(1), targets, kEach);
    if (loss == Loss::kHuber) return at::huber_loss(outputs.squeeze(1), targets, kEach);
    return at::mse_loss(outputs.squeeze(1), targets, kEach);
  }

  void Step(const Update& update) {
    const OptimizerConfig& optimizer = config_.optimizer;
    if (optimizer.type == Optimizer::kSgd) {
      // The momentum starts at zero, so the first step needs no special case.
      at::_fused_sgd_(Flat(Slot::kWeights), Flat(Slot::kGradients),
                      at::TensorList(&Flat(Slot::kFirstMoment), optimizer.momentum == 0 ? 0 : 1),
                      optimizer.weight_decay, optimizer.momentum, update.lr, /*dampening=*/0,
                      /*nesterov=*/false, /*maximize=*/false, /*is_first_step=*/false);
      return;
    }
    const auto adam = [&](const auto& step) {
      step(Flat(Slot::kWeights), Flat(Slot::kGradients), Flat(Slot::kFirstMoment),
           Flat(Slot::kSecondMoment), at::TensorList(),
           at::scalar_tensor(update.number, at::TensorOptions(device_).dtype(at::kFloat)),
           update.lr, OptimizerConfig::kBeta1, OptimizerConfig::kBeta2, optimizer.weight_decay,
           OptimizerConfig::kEpsilon, /*amsgrad=*/false, /*maximize=*/false);
    };
    if (optimizer.type == Optimizer::kAdam) {
      adam([](const auto&... arguments) { at::_fused_adam_(arguments...); });
    } else {
      adam([](const auto&... arguments) { at::_fused_adamw_(arguments...); });
    }
  }

  EngineConfig config_;
  at::Device device_;
  std::array<at::Tensor, kSlots> slots_;
  std::vector<at::Tensor> parameters_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> MakeTorchEngine(const EngineConfig& config) {
  return GuardTorch([&]() -> absl::StatusOr<std::unique_ptr<Engine>> {
    auto engine = std::make_unique<TorchEngine>(config);
    MUSTER_RETURN_IF_ERROR(
        engine->Import(Slot::kWeights, InitialWeights(config.model, config.seed)));
    return engine;
  });
}

}  // namespace muster
