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

// Wraps `values` in a CPU tensor without copying them.
template <typename T>
at::Tensor Borrow(const T* values, at::IntArrayRef shape) {
  return at::from_blob(const_cast<T*>(values), shape, c10::CppTypeToScalarType<T>::value);
}

// Sets LibTorch's thread count and the calling thread's device, and returns that device.
at::Device EnterDevice(const EngineSettings& settings);

// Returns the loss of each output. `loss` is kMse, kMae, kHuber or kBce.
at::Tensor NumberLosses(Loss loss, const at::Tensor& outputs, const at::Tensor& targets);

// Returns the notice that a device ran out of memory on `rows` samples, and now takes `fewer`.
std::string ShrinkNotice(int64_t rows, int64_t fewer);

// Adds `gradients` to `sums` in fixed point, clears them, and returns their largest magnitude.
// Gradients in this file are flat float32 tensors.
float DrainFixed(const at::Tensor& gradients, FixedGradients sums);
// Sets `gradients` from `sums`, and clears `sums`.
void TakeFixed(FixedGradients sums, const at::Tensor& gradients);

at::Tensor GradientNorm(const OptimizerConfig& optimizer, const at::Tensor& gradients);
// Steps the optimizer on flat slots, unless `skip` is 1. `updates` counts the optimizer steps,
// including this one.
void StepOptimizer(const StepRule& rule, const std::array<at::Tensor, kSlots>& slots,
                   const at::Tensor& updates, const at::Tensor& lr,
                   const std::optional<at::Tensor>& skip);

}  // namespace muster
