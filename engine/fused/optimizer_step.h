#pragma once

#include "engine/fused/kernels/kernels.h"

namespace muster {

// A multithreaded optimizer step: runs Kernels::optimize on up to `threads` threads, whose number
// does not change the result.
void StepOptimizerInParallel(const StepArgs& step, float gradient_scale, const FlatSpan& stretch,
                             int threads);

}  // namespace muster
