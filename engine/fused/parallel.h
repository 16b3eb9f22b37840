#pragma once

#include "engine/fused/kernels/kernels.h"

// Multithreaded forms of some kernels. Each uses up to `threads` threads, whose number changes no
// bit of the result.
namespace muster {

// Kernels::multiply, for a product in float32 that has no `row_start` and no finish.
void MultiplyInParallel(const Kernels& kernels, const GemmArgs& product, int threads);

void StepOptimizerInParallel(const StepArgs& step, float gradient_scale, const FlatSpan& stretch,
                             int threads);

void ProjectRowsInParallel(const LowRankArgs& matrix, int threads);
void ProjectColumnsInParallel(const LowRankArgs& matrix, int threads);
// Also projects the rows of `next`, whose gradients are the new error, while they are in cache.
void ExpandInParallel(const LowRankArgs& matrix, const LowRankArgs& next, int threads);

}  // namespace muster
