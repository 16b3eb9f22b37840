#include "engine/torch/torch_step.h"

#include "ATen/Parallel.h"
#include "ATen/ops/_fused_adam.h"
#include "ATen/ops/_fused_adamw.h"
#include "ATen/ops/_fused_sgd.h"
#include "ATen/ops/binary_cross_entropy_with_logits.h"
#include "ATen/ops/huber_loss.h"
#include "ATen/ops/l1_loss.h"
#include "ATen/ops/linalg_vector_norm.h"
#include "ATen/ops/mse_loss.h"
#include "core/base/wording.h"
#include "engine/device/device.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

at::Device EnterDevice(const EngineSettings& settings) {
  at::set_num_threads(settings.threads);
  if (settings.device == nullptr) return at::kCPU;
  settings.device->Enter();
  return {settings.device->name()};
}

at::Tensor NumberLosses(Loss loss, const at::Tensor& outputs, const at::Tensor& targets) {
  constexpr int64_t kEach = at::Reduction::None;
  if (loss == Loss::kMae) return at::l1_loss(outputs, targets, kEach);
  if (loss == Loss::kHuber) return at::huber_loss(outputs, targets, kEach);
  if (loss == Loss::kBce)
    return at::binary_cross_entropy_with_logits(outputs, targets, {}, {}, kEach);
  return at::mse_loss(outputs, targets, kEach);
}

std::string ShrinkNotice(int64_t rows, int64_t fewer) {
  return absl::StrCat("the device ran out of memory on ", Count(rows, "sample"), ", and now takes ",
                      fewer, " at a time");
}

// Tensor::cpu() makes no copy of a tensor that is on the CPU already, and copying it back is free.

float DrainFixed(const at::Tensor& gradients, FixedGradients sums) {
  const at::Tensor host = gradients.cpu();
  const float largest = SupportedKernels().front().drain_fixed(
      host.data_ptr<float>(), sums.values.data(), host.numel(), sums.unit);
  gradients.copy_(host);
  return largest;
}

void TakeFixed(FixedGradients sums, const at::Tensor& gradients) {
  const at::Tensor host = gradients.cpu();
  SupportedKernels().front().take_fixed(sums.values.data(), host.data_ptr<float>(), host.numel(),
                                        sums.unit);
  gradients.copy_(host);
}

at::Tensor GradientNorm(const OptimizerConfig& optimizer, const at::Tensor& gradients) {
  // The order of the norm's sum depends on the GPU's model, which must not show in a clipped
  // update.
  const bool exact = optimizer.clip_norm && !gradients.is_mps();
  return at::linalg_vector_norm(gradients, 2, {}, /*keepdim=*/false,
                                exact ? at::kDouble : at::kFloat)
      .to(at::kFloat);
}

void StepOptimizer(const StepRule& rule, const std::array<at::Tensor, kSlots>& slots,
                   const at::Tensor& updates, const at::Tensor& lr,
                   const std::optional<at::Tensor>& skip) {
  // In the order of Slot.
  const auto& [weights, gradients, first_moment, second_moment] = slots;
  if (rule.type == Optimizer::kSgd) {
    // The momentum starts at zero, so the first step needs no special case.
    at::_fused_sgd_(weights, gradients, at::TensorList(&first_moment, rule.momentum == 0 ? 0 : 1),
                    rule.weight_decay, rule.momentum, lr, /*dampening=*/0, rule.nesterov,
                    /*maximize=*/false, /*is_first_step=*/false,
                    /*grad_scale=*/{}, skip);
    return;
  }
  const auto adam = [&](const auto& step) {
    step(weights, gradients, first_moment, second_moment, at::TensorList(), updates, lr,
         rule.momentum, rule.beta2, rule.weight_decay, rule.epsilon, /*amsgrad=*/false,
         /*maximize=*/false,
         /*grad_scale=*/std::nullopt, skip);
  };
  if (rule.type == Optimizer::kAdam) {
    adam([](const auto&... arguments) { at::_fused_adam_(arguments...); });
  } else {
    adam([](const auto&... arguments) { at::_fused_adamw_(arguments...); });
  }
}

}  // namespace muster
