#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "ATen/Parallel.h"
#include "ATen/core/Tensor.h"
#include "ATen/ops/_fused_adam.h"
#include "ATen/ops/_fused_adamw.h"
#include "ATen/ops/_fused_sgd.h"
#include "ATen/ops/embedding.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "ATen/ops/huber_loss.h"
#include "ATen/ops/l1_loss.h"
#include "ATen/ops/mse_loss.h"
#include "ATen/ops/scalar_tensor.h"
#include "ATen/ops/zeros.h"
#include "c10/core/GradMode.h"
#include "worker/engine/dropout.h"
#include "worker/engine/engine.h"
#include "worker/engine/flush_denormals.h"
#include "worker/engine/kernels/kernels.h"
#include "worker/engine/torch_guard.h"

namespace muster {

template <typename T>
at::Tensor Borrow(const T* values, at::IntArrayRef shape) {
  return at::from_blob(const_cast<T*>(values), shape, c10::CppTypeToScalarType<T>::value);
}

// Of each output. `loss` is not cross-entropy.
inline at::Tensor NumberLosses(Loss loss, const at::Tensor& outputs, const at::Tensor& targets) {
  constexpr int64_t kEach = at::Reduction::None;
  if (loss == Loss::kMae) return at::l1_loss(outputs, targets, kEach);
  if (loss == Loss::kHuber) return at::huber_loss(outputs, targets, kEach);
  return at::mse_loss(outputs, targets, kEach);
}

// `x` has a row for each of `ids`, whose units are counted through all its other dimensions.
inline at::Tensor Drop(const at::Tensor& x, const DropoutMask& mask, const uint64_t* ids) {
  const at::Tensor factors = at::empty(x.sizes(), at::kFloat);
  auto* factor = factors.data_ptr<float>();
  const auto units = static_cast<uint32_t>(x.numel() / x.size(0));
  for (const uint64_t id : std::span(ids, x.size(0))) {
    for (uint32_t unit = 0; unit < units; ++unit) *factor++ = mask.Factor(id, unit);
  }
  return x.mul(factors.to(x.device()));
}

// The reference engine's parameters and optimizer. A subclass adds its model's passes. `Interface`
// is Engine or derives from it.
template <typename Model, typename Interface = Engine>
class TorchReplica : public Interface {
 public:
  explicit TorchReplica(EngineConfigOf<Model> config)
      : config_(std::move(config)), device_(config_.device) {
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

  absl::Status ClearGradients() override {
    return GuardTorch([&] {
      Flat(Slot::kGradients).zero_();
      return absl::OkStatus();
    });
  }

  int64_t gradient_count() const override { return Flat(Slot::kGradients).numel(); }

  // The engine must have been made with one thread.
  absl::StatusOr<double> AccumulateExactly(std::span<const Batch> batches, int64_t pass,
                                           std::span<double> losses, FixedGradients sums) override {
    return GuardTorch([&]() -> absl::StatusOr<double> {
      float largest = 0;
      for (size_t i = 0; i < batches.size(); ++i) {
        MUSTER_ASSIGN_OR_RETURN(losses[i], this->Accumulate(batches[i], pass));
        const at::Tensor host = Flat(Slot::kGradients).cpu();
        largest = std::max(
            largest, SupportedKernels().front().drain_fixed(
                         host.data_ptr<float>(), sums.values.data(), host.numel(), sums.unit));
        Flat(Slot::kGradients).copy_(host);
      }
      return largest;
    });
  }

  absl::Status TakeGradients(FixedGradients sums) override {
    return GuardTorch([&] {
      const at::Tensor host = Flat(Slot::kGradients).cpu();
      SupportedKernels().front().take_fixed(sums.values.data(), host.data_ptr<float>(),
                                            host.numel(), sums.unit);
      Flat(Slot::kGradients).copy_(host);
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
    MUSTER_RETURN_IF_ERROR(CheckShapes(ZeroTensors(config_.model), tensors));
    return GuardTorch([&] {
      Zip(tensors, slot, [](const at::Tensor& host, const at::Tensor& own) { own.copy_(host); });
      return absl::OkStatus();
    });
  }

 protected:
  const EngineConfigOf<Model>& config() const { return config_; }
  const Model& model() const { return config_.model; }
  at::Device device() const { return device_; }
  // In the order of ZeroTensors.
  const std::vector<at::Tensor>& parameters() const { return parameters_; }

  // Each row's embeddings side by side, with zeros for a slot of -1.
  at::Tensor Embed(const at::Tensor& slots) const {
    return at::embedding(parameters_.back(), slots.clamp_min(0))
        .mul(slots.ge(0).unsqueeze(2))
        .flatten(1);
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

  EngineConfigOf<Model> config_;
  at::Device device_;
  std::array<at::Tensor, kSlots> slots_;
  std::vector<at::Tensor> parameters_;
};

// Makes a TorchReplica that has its first weights.
template <typename Replica, typename Config>
absl::StatusOr<std::unique_ptr<Replica>> MakeTorch(const Config& config) {
  return GuardTorch([&]() -> absl::StatusOr<std::unique_ptr<Replica>> {
    auto engine = std::make_unique<Replica>(config);
    MUSTER_RETURN_IF_ERROR(
        engine->Import(Slot::kWeights, InitialWeights(config.model, config.seed)));
    return engine;
  });
}

}  // namespace muster
