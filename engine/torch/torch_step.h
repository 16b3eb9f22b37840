#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "ATen/core/Tensor.h"
#include "ATen/ops/from_blob.h"
#include "engine/api/engine.h"

// The parts of a step that all the engines on LibTorch share. They throw as LibTorch does.
namespace muster {

template <typename T>
at::Tensor Borrow(const T* values, at::IntArrayRef shape) {
  return at::from_blob(const_cast<T*>(values), shape, c10::CppTypeToScalarType<T>::value);
}

// Readies the calling thread, and returns where the engine computes.
at::Device EnterDevice(const EngineSettings& settings);

// Of each output. `loss` is mse, mae or huber.
at::Tensor NumberLosses(Loss loss, const at::Tensor& outputs, const at::Tensor& targets);

std::string ShrinkNotice(int64_t rows, int64_t fewer);

// In all of these, tensors are flat and float32.
absl::Status SumGradients(Collective& group, const at::Tensor& gradients, std::span<float> tally);
// As Engine's AccumulateExactly and TakeGradients. The first clears the gradients.
float DrainFixed(const at::Tensor& gradients, FixedGradients sums);
void TakeFixed(FixedGradients sums, const at::Tensor& gradients);

at::Tensor GradientNorm(const OptimizerConfig& optimizer, const at::Tensor& gradients);
// `updates` counts this one. It changes nothing if `skip` is 1.
void StepOptimizer(const OptimizerConfig& optimizer, const std::array<at::Tensor, kSlots>& slots,
                   const at::Tensor& updates, const at::Tensor& lr,
                   const std::optional<at::Tensor>& skip);

}  // namespace muster
