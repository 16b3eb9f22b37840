#pragma once

#include "engine/api/engine_settings.h"
#include "engine/fused/kernels/kernels.h"

// Which kernels, and which precision, the fused engine has on this processor.
namespace muster {

// Returns the fastest kernels for `settings`. Where bf16 would be no faster than float32, it sets
// the precision to float32, with a notice.
const Kernels& ChooseKernels(EngineSettings& settings);

// Does what Kernels::multiply does, but has LibTorch's oneDNN do the multiply-adds of bf16, on AMX
// if there is that. It needs AVX-512.
void MultiplyWithOneDnn(const GemmArgs& product);

}  // namespace muster
